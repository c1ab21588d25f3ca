"""Reads [{id, schema, texts}] as JSON, and prints [[id, text, problem]] for each text that `jsonschema` rejects."""

import json
import sys
from decimal import Decimal

import jsonschema

formats = jsonschema.Draft202012Validator.FORMAT_CHECKER
for annotation in ("regex", "uri-template", "relative-json-pointer"):
    formats.checkers.pop(annotation, None)

problems = []
# Decimals keep 0.07 a multiple of 0.01.
for case in json.loads(sys.stdin.read(), parse_float=Decimal):
    kind = jsonschema.validators.validator_for(case["schema"], default=jsonschema.Draft202012Validator)
    validator = kind(case["schema"], format_checker=formats)
    for text in case["texts"]:
        try:
            error = next(validator.iter_errors(json.loads(text, parse_float=Decimal)), None)
        except Exception as failure:
            problems.append([case["id"], text, f"the validator failed: {failure!r}"])
            continue
        if error:
            problems.append([case["id"], text, f"{error.json_path}: {error.message}"])
json.dump(problems, sys.stdout)
