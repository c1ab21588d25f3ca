// Fails if any of the packages' source files import each other in a circle. Imports of types count too: they do no harm
// at run time, but a reader cannot understand either file without the other.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';
import { root } from './run.mjs';

const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
const { options, fileNames } = ts.parseJsonConfigFileContent({ ...config, include: ['packages/*/src'] }, ts.sys, root);
const sources = new Set(fileNames);

/**
 * The source files that one imports or exports from, in its own package or another.
 *
 * @param {string} file
 */
function importsOf(file) {
  const { importedFiles } = ts.preProcessFile(readFileSync(file, 'utf8'));
  const paths = importedFiles.map(
    ({ fileName }) => ts.resolveModuleName(fileName, file, options, ts.sys).resolvedModule?.resolvedFileName ?? '',
  );
  return new Set(paths.filter((path) => sources.has(path)));
}

/** @type {Set<string>} */
const visited = new Set();
/** @type {string[][]} */
const cycles = [];

/**
 * Follows imports depth first. One that leads back to a file on the way here closes a cycle.
 *
 * @param {string} file
 * @param {string[]} importers - The files on the way here, in order.
 */
function visit(file, importers) {
  if (importers.includes(file)) cycles.push([...importers.slice(importers.indexOf(file)), file]);
  if (visited.has(file)) return;
  visited.add(file);
  for (const imported of importsOf(file)) visit(imported, [...importers, file]);
}

for (const file of sources) visit(file, []);

for (const cycle of cycles) console.error(`Import cycle: ${cycle.map((file) => relative(root, file)).join('\n  -> ')}`);
if (cycles.length > 0) {
  console.error('Move what these files share into a file that imports none of them.');
  process.exitCode = 1;
}
