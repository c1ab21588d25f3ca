import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/scratch';
import { fixture } from '../support/sources';
import { createProject, inCheckout, MODEL, run, tool } from './project';
import { entryPoints, libraries, PLATFORM, ROOT, tarballs } from './tarballs';

const GENERATING = ['core', 'backend-cpu', 'sampler', 'grammar'].map((name) => `@tokenstep/${name}`);
const expected = inCheckout('generate.mjs', MODEL);

test('the text that every install must give is a text', () => {
  const [free, constrained] = expected.split('\n', 2).map((line) => JSON.parse(line));
  expect(free.tokens).toHaveLength(16);
  expect(constrained.text).toMatch(/^[a-z]{12}$/);
});

test.each(libraries)('$name installs alone, and has the same exports in ESM and CommonJS', ({ name, manifest }) => {
  const project = createProject();
  // Its one entry point that needs an optional peer.
  project.install(name, ...(name === '@tokenstep/telemetry' ? ['@opentelemetry/api'] : []));
  const script = `
    Promise.all(process.argv.slice(1).map(async (entry) => [await import(entry), require(entry)]))
      .then((pairs) => console.log(JSON.stringify(pairs.map((pair) => pair.map((each) => Object.keys(each).sort())))))`;
  const pairs = JSON.parse(project.run('node', '-e', script, ...entryPoints(manifest)));
  expect(pairs).toHaveLength(entryPoints(manifest).length);
  for (const [imported, required] of pairs) {
    expect(imported).not.toEqual([]);
    expect(required).toEqual(imported);
  }
});

test('npm: it generates from ESM, from CommonJS and in workers, with the bits of the checkout, in under 15 MB', () => {
  const project = createProject();
  project.install(...GENERATING);
  expect(project.run('node', 'generate.mjs', MODEL)).toBe(expected);
  expect(project.run('node', 'generate.cjs', MODEL)).toBe(inCheckout('generate.cjs', MODEL));
  expect(project.run('node', 'worker.mjs', MODEL)).toBe(expected + expected);
  expect(project.run('node', 'hashes.mjs', fixture('tiny'))).toBe(inCheckout('hashes.mjs', fixture('tiny')));
  expect(project.megabytes()).toBeLessThan(15);
});

test('pnpm: it generates, and every entry point has types under strict settings', () => {
  const project = createProject();
  const peers = ['@types/node@20', '@opentelemetry/api', '@types/json-schema'];
  const add = (...args: string[]) => project.run(tool('pnpm'), 'add', '--config.minimum-release-age=0', ...args);
  const split = '@tokenstep/backend-split';
  add(...libraries.map(({ name }) => name).filter((name) => name !== split), ...peers);
  add('--allow-build=protobufjs', split);
  expect(project.run('node', 'generate.mjs', MODEL)).toBe(expected);

  const entries = libraries.flatMap(({ manifest }) => entryPoints(manifest));
  const source = [
    ...entries.map((entry, index) => `export * as entry${index} from '${entry}';`),
    "import { cpu } from '@tokenstep/backend-cpu';",
    '// @ts-expect-error: a type that did not resolve would allow this.',
    "export const wrong = cpu().load('a').then((model): string => model.info.vocabSize);",
  ];
  for (const file of ['user.mts', 'user.cts']) writeFileSync(join(project.folder, file), source.join('\n'));
  const flags = ['--noEmit', '--strict', '--module', 'node16', '--lib', 'es2022', '--types', 'node'];
  project.run(join(ROOT, 'node_modules/.bin/tsc'), ...flags, 'user.mts', 'user.cts');
});

test('Bun installs it and generates', () => {
  const project = createProject();
  project.run(tool('bun'), 'add', ...GENERATING);
  expect(project.run(tool('bun'), 'generate.mjs', MODEL)).toBe(expected);
});

test('an esbuild bundle generates beside node_modules, and elsewhere beside the addon that it asks for', () => {
  const project = createProject();
  project.install(...GENERATING);
  const bundles = (['esm', 'cjs'] as const).map((format) => {
    const outfile = `out/bundle.${format === 'esm' ? 'mjs' : 'cjs'}`;
    const how = { absWorkingDir: project.folder, platform: 'node', format, outfile } as const;
    expect(buildSync({ ...how, entryPoints: ['generate.mjs'], bundle: true }).warnings).toEqual([]);
    expect(project.run('node', outfile, MODEL)).toBe(expected);
    return outfile;
  });

  const elsewhere = scratchFolder();
  const move = (from: string, to: string) =>
    cpSync(join(project.folder, from), join(elsewhere, to), { recursive: true });
  const start = (bundle: string) => run(elsewhere, ['node', bundle, MODEL]);
  move('out', 'out');
  expect(() => start(bundles[0])).toThrow('Copy tokenstep-cpu.node beside the bundle');
  move(`node_modules/@tokenstep/backend-cpu-${PLATFORM}/tokenstep-cpu.node`, 'out/tokenstep-cpu.node');
  expect(bundles.map(start)).toEqual([expected, expected]);
});

test('the command installs in under 15 MB with nothing of CUDA, which then installs without nvcc', () => {
  const project = createProject();
  project.install('tokenstep');
  const args = ['run', MODEL, 'a b c', '--raw', '--seed', '3', '--max-tokens', '16'];
  const tokenstep = (...rest: string[]) => project.run('node_modules/.bin/tokenstep', ...rest);
  expect(tokenstep(...args)).toBe(inCheckout(join(ROOT, 'packages/cli/bin/tokenstep.js'), ...args));
  expect(project.megabytes()).toBeLessThan(15);
  expect(project.installed().join()).not.toContain('cuda');
  expect(tokenstep('doctor')).toMatch(/cpu +available[^]*cuda +unavailable: .*install @tokenstep\/backend-cuda/);
  expect(() => tokenstep(...args, '--backend', 'cuda')).toThrow(/error: .*install @tokenstep\/backend-cuda/);

  expect(() => tokenstep(...args, '--split', 'cpu,cpu')).toThrow(/error: .*install @tokenstep\/backend-split/);
  project.install('@tokenstep/backend-split');
  expect(tokenstep(...args, '--split', 'cpu,cpu')).toBe(tokenstep(...args));
  const stage = `const { serveStage, split, remote } = require('@tokenstep/backend-split');
    serveStage(require('@tokenstep/backend-cpu').cpu(), process.argv[1], { port: 0 }).then(async (server) => {
      await (await split([remote(server.address)]).load(process.argv[1])).dispose();
      await server.close();
      console.log('served');
    });`;
  expect(project.run('node', '--eval', stage, MODEL)).toContain('served');

  // No script runs, so nothing can ask for nvcc. Only an addon that has loaded can look for a driver.
  project.install('@tokenstep/backend-cuda');
  const isBuilt = existsSync(join(ROOT, 'packages/backend-cuda/build/tokenstep-cuda.node'));
  expect(tarballs.some(({ name }) => name === `@tokenstep/backend-cuda-${PLATFORM}`)).toBe(isBuilt);
  expect(tokenstep('doctor')).toMatch(isBuilt || process.env.CI ? /cuda +.*driver/ : /cuda +unavailable: .*build\.mjs/);
});

test('the tarballs install as files, as they do before they are published', () => {
  const project = createProject();
  project.install(...tarballs.map(({ path }) => path));
  expect(project.run('node', 'generate.mjs', MODEL)).toBe(expected);
  expect(project.run('npx', '--no', 'tokenstep', 'doctor')).toMatch(/cpu +available/);
});
