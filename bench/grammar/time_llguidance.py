"""The peer of bench/grammar.ts. It reads one JSON request on each line, and answers each on one line."""

import ctypes
import json
import sys
from importlib.metadata import version
from time import perf_counter

from huggingface_hub import snapshot_download
from llguidance import LLMatcher, LLTokenizer

# The spacing that tokenstep's grammars have.
OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def milliseconds_since(started):
    return 1000 * (perf_counter() - started)


def time_schema(tokenizer, schema, tokens):
    """The time to compile, and for each token to make the mask before it. It gives nothing for a refused schema."""
    started = perf_counter()
    try:
        matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(schema, OPTIONS), log_level=0)
    except ValueError:
        return None
    compile_ms = milliseconds_since(started)
    if matcher.is_error():
        return None

    mask = (ctypes.c_uint32 * ((tokenizer.vocab_size + 31) // 32))()
    address, size = ctypes.addressof(mask), ctypes.sizeof(mask)
    mask_ms = []
    for index in range(len(tokens)):
        started = perf_counter()
        if index > 0:
            matcher.consume_token(tokens[index - 1])
        matcher.unsafe_compute_mask_ptr(address, size)
        elapsed = milliseconds_since(started)
        if matcher.is_error():
            break
        mask_ms.append(elapsed)
    return {"compileMs": compile_ms, "maskMs": mask_ms}


for line in sys.stdin:
    request = json.loads(line)
    if "repository" in request:
        folder = snapshot_download(request["repository"], allow_patterns=["config.json", "tokenizer*.json"])
        with open(f"{folder}/tokenizer.json", encoding="utf-8") as file:
            text = file.read()
        tokenizer = LLTokenizer(text)
        answer = {"folder": folder, "version": version("llguidance")}
    else:
        answer = time_schema(tokenizer, request["schema"], request["tokens"])
    print(json.dumps(answer), flush=True)
