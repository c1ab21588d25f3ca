import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

const root = fileURLToPath(new URL('..', import.meta.url));
const filesIn = (folder: string) =>
  readdirSync(join(root, folder), { recursive: true }).map((file) => join(folder, String(file)));

test('every TypeScript block in the README, the docs and the TSDoc comments compiles', () => {
  const sources = readdirSync(join(root, 'packages')).flatMap((name) => filesIn(`packages/${name}/src`));
  const snippets = new Map<string, string>();
  for (const file of ['README.md', ...filesIn('docs'), ...sources].filter((name) => /\.(md|ts)$/.test(name))) {
    const text = readFileSync(join(root, file), 'utf8').replace(/^ *\* ?/gm, '');
    for (const { 1: code, index } of text.matchAll(/^```ts\n(.*?)^```/gms))
      snippets.set(join(root, `${file}.${index}.mts`), code);
  }
  expect(snippets.size).toBeGreaterThan(5);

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
