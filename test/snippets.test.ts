import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('..', import.meta.url));
const read = (file: string) => readFileSync(join(root, file), 'utf8');
const filesIn = (folder: string) =>
  readdirSync(join(root, folder), { recursive: true }).map((file) => join(folder, String(file)));

const packages = readdirSync(join(root, 'packages')).map((name) => `packages/${name}`);
const published = packages.filter((folder) => !JSON.parse(read(`${folder}/package.json`)).private);
const files = [
  'README.md',
  ...filesIn('docs'),
  ...packages.flatMap((folder) => [`${folder}/README.md`, ...filesIn(`${folder}/src`)]),
].filter((file) => /\.(md|ts)$/.test(file) && existsSync(join(root, file)));

/** Every fenced block, whether it is in a list or in a comment. */
const blocks = files.flatMap((file) => {
  const text = file.endsWith('.ts') ? read(file).replace(/^ *\* ?/gm, '') : read(file);
  return [...text.matchAll(/^ *```(.*)\n([^]*?)^ *```/gm)].map(({ 1: language, 2: code, index }) => {
    return { place: `${file}.${text.slice(0, index).split('\n').length}`, language, code };
  });
});

test('no block escapes the compiler by its label, and no example by having no block', () => {
  const labels = ['ts', 'cpp', 'sh', 'json', 'text'];
  expect(blocks.filter(({ language }) => !labels.includes(language))).toEqual([]);
  expect(files.filter((file) => /\* @example(?!.*\n *\* ```ts\n)/.test(read(file)))).toEqual([]);
});

test('every TypeScript block in the READMEs, the docs and the TSDoc comments compiles', () => {
  const snippets = new Map(
    blocks.filter(({ language }) => language === 'ts').map(({ place, code }) => [join(root, `${place}.mts`), code]),
  );
  expect(snippets.size).toBeGreaterThan(40);

  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, root);
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => snippets.get(path) ?? ts.sys.readFile(path);
  const program = ts.createProgram([...snippets.keys()], options, host);
  const problems = [...snippets.keys()].flatMap((path) =>
    ts.getPreEmitDiagnostics(program, program.getSourceFile(path)),
  );
  expect(ts.formatDiagnostics(problems, host)).toBe('');
});

test('every C++ block is a quotation of a weight format', () => {
  const formats = filesIn('packages/native/cpp/recipe/formats').map(read).join('');
  const quotations = blocks.filter(({ language }) => language === 'cpp');
  expect(quotations).not.toEqual([]);
  for (const { code } of quotations) expect(formats).toContain(code);
});

test.each(published)('%s has a README, and each entry point has an example and is in the site', (folder) => {
  const { name, exports = {} } = JSON.parse(read(`${folder}/package.json`));
  const modules = Object.keys(exports)
    .filter((path) => !path.endsWith('.json'))
    .map((path) => name + path.slice(1));
  expect(read(`${folder}/README.md`)).toContain(modules.length > 0 ? `from '${name}';` : `npx ${name} `);

  const site = JSON.parse(read('typedoc.json'));
  const headers: string[] = site.entryPoints.map((file: string) => read(file).split('*/')[0]);
  for (const module of modules) {
    expect(headers.find((header) => header.includes(`@module ${module}\n`)) ?? '').toContain(`from '${module}';`);
    // TypeDoc lets the exports of any other package go without TSDoc.
    expect(site.packagesRequiringDocumentation).toContain(name);
  }
});

test('the docs list the error codes that the code has', () => {
  const union = /type ErrorCode =[^;]+/.exec(read('packages/core/src/errors.ts'))?.[0];
  const codes = union?.match(/(?<=')\w+(?=')/g)?.sort();
  const listed = read('docs/errors.md').match(/(?<=^\| `)\w+/gm) ?? [];
  expect(listed.sort()).toEqual(codes);
});
