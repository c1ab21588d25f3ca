// Compares what the built packages export, and the command line's flags, with the reports in api/. With --write it
// updates them. A line that leaves a report is a promise broken.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { root } from './run.mjs';

const committed = join(root, 'api');
const fresh = mkdtempSync(join(tmpdir(), 'tokenstep-api-'));
process.on('exit', () => rmSync(fresh, { recursive: true }));

/** Each entry point of each published package, named like `core` or `core-testing`. */
function entryPoints() {
  return readdirSync(join(root, 'packages')).flatMap((name) => {
    const folder = join(root, 'packages', name);
    const { exports = {} } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    return Object.entries(exports).flatMap(([path, { import: { types = '' } = {} }]) =>
      types ? [{ name: name + path.slice(1).replace('/', '-'), folder, types: join(folder, types) }] : [],
    );
  });
}

/** @param {{ name: string, folder: string, types: string }} entry */
function configure({ name, folder, types }) {
  const compilerOptions = { lib: ['ES2023', 'ESNext.Disposable', 'DOM'], module: 'Preserve', skipLibCheck: true };
  return ExtractorConfig.prepare({
    packageJsonFullPath: join(folder, 'package.json'),
    configObjectFullPath: undefined,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: types,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files: [types] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: fresh,
        reportTempFolder: join(fresh, 'temporary'),
      },
    },
  });
}

/** @param {string[]} command */
function help(...command) {
  const cli = join(root, 'packages/cli/bin/tokenstep.js');
  return execFileSync(process.execPath, [cli, ...command, '--help'], { encoding: 'utf8' });
}

/** Each command's usage and flags, without the wording. */
function commandLine() {
  const names = (help().split('Commands:')[1] ?? '').match(/(?<=^ {2})(?!help)\w+/gm) ?? [];
  const describe = (/** @type {string} */ name) => help(name).match(/^Usage: .*|^ {2}-\S+(?: \S+)*/gm) ?? [];
  return `${names.flatMap(describe).join('\n')}\n`;
}

const entries = entryPoints();
const configs = entries.map(configure);
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: entries.map(({ types }) => types) });
const reports = new Map([['cli.txt', commandLine()]]);
for (const [index, { name }] of entries.entries()) {
  // TypeDoc checks the comments.
  Extractor.invoke(configs[index], { compilerState, localBuild: true, messageCallback: (m) => (m.handled = true) });
  const report = readFileSync(join(fresh, `${name}.api.md`), 'utf8');
  reports.set(`${name}.txt`, report.replace(/^[^]*?```ts\n+|^\s*\/\/.*\n|\n*```\n*$/gm, '').trim() + '\n');
}

if (process.argv.includes('--write')) {
  rmSync(committed, { recursive: true, force: true });
  mkdirSync(committed);
  for (const [file, text] of reports) writeFileSync(join(committed, file), text);
}
const stored = (/** @type {string} */ file) =>
  existsSync(join(committed, file)) ? readFileSync(join(committed, file), 'utf8') : undefined;
const problems = [...new Set([...reports.keys(), ...readdirSync(committed)])].flatMap((file) => [
  ...(stored(file) === reports.get(file) ? [] : [`api/${file} is out of date: run "npm run api -- --write".`]),
  ...(/\bany\b/.test(reports.get(file) ?? '') ? [`api/${file} has an "any": give it a type.`] : []),
]);
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
