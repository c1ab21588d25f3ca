// node scripts/check-manifests.mjs <llm-d-router-gateway chart> <file of a CustomResourceDefinition>...
// Checks the custom resources in deploy/ against their published schemas, with helm on the PATH. The definitions are those
// of LeaderWorkerSet, InferencePool and HTTPRoute, from the repositories of those projects.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { root } from './run.mjs';

// The workspace has several versions, and the grammar's tests have the current one.
const { Ajv } = createRequire(join(root, 'packages/grammar/package.json'))('ajv');

/**
 * Kubernetes drops the fields that a schema lacks, so a misspelt one must count as an error here.
 *
 * @param {any} schema
 */
function close(schema) {
  if (schema.properties) schema.additionalProperties ??= false;
  for (const inner of [...Object.values(schema.properties ?? {}), schema.items ?? []].flat()) close(inner);
  return schema;
}

const [chart, ...definitions] = process.argv.slice(2);
const values = join(root, 'deploy/router-values.yaml');
const texts = [
  readFileSync(join(root, 'deploy/stages.yaml'), 'utf8'),
  execFileSync('helm', ['template', 'tokenstep', chart, '--values', values], { encoding: 'utf8' }),
];
const resources = texts.flatMap((text) => parseAllDocuments(text).flatMap((document) => document.toJS() ?? []));

for (const path of definitions) {
  const { group, names, versions } = parse(readFileSync(path, 'utf8')).spec;
  const own = resources.filter(({ kind }) => kind === names.kind);
  if (own.length === 0) throw new Error(`There is no ${names.kind} to check.`);
  for (const resource of own) {
    const version = versions.find((/** @type {any} */ { name }) => `${group}/${name}` === resource.apiVersion);
    if (!version) throw new Error(`${names.kind} has no version ${resource.apiVersion}.`);
    const ajv = new Ajv({ strict: false, validateFormats: false, allErrors: true });
    if (!ajv.validate(close(version.schema.openAPIV3Schema), resource)) throw new Error(JSON.stringify(ajv.errors));
    console.log(`${names.kind} ${resource.metadata.name} fits ${resource.apiVersion}.`);
  }
}
