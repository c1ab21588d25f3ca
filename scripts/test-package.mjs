// Runs the quick tests of one package. It builds only what they need, and downloads nothing.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, runNpm } from './run.mjs';

/**
 * @typedef {object} QuickTests
 * @property {(keyof typeof BUILDS)[]} [builds] - What the tests need built. Default: the addon.
 * @property {string[]} [leftOut] - Test files that take long, or need a long build. `npm test` runs them.
 */

/** The arguments of npm for each build. Tests import the sources, so only those that start a process need `packages`. */
const BUILDS = {
  addon: ['run', 'build:native', '--workspace', 'packages/backend-cpu'],
  packages: ['run', 'build'],
  emulator: ['run', 'build:emulator', '--workspace', 'packages/backend-cuda'],
};

/** @type {Record<string, QuickTests | undefined>} */
const EXCEPTIONS = {
  'backend-cpu': { leftOut: ['process'] },
  'backend-cuda': {
    builds: process.platform === 'linux' ? ['packages', 'emulator'] : ['packages'],
    leftOut: ['conformance', 'models'],
  },
  'backend-split': { builds: ['packages'], leftOut: ['lost-stages'] },
  chat: { builds: [] },
  cli: { builds: ['packages'], leftOut: ['cuda'] },
  sampler: { builds: [] },
  server: { leftOut: ['nginx'] },
};

const [name = '', ...vitestArgs] = process.argv.slice(2);
const names = readdirSync(join(root, 'packages')).filter((each) => existsSync(join(root, 'packages', each, 'test')));
if (!names.includes(name)) {
  console.error(`Usage: npm run test:package -- <package> [options of vitest]\nThe packages are ${names.join(', ')}.`);
  process.exit(2);
}
if (!existsSync(join(root, 'node_modules', 'vitest'))) {
  console.error('The dependencies are not installed: run npm ci.');
  process.exit(1);
}

const { builds = ['addon'], leftOut = [] } = EXCEPTIONS[name] ?? {};
const env = { ...process.env, SKIP_REAL_MODELS: '1', TURBO_TELEMETRY_DISABLED: '1' };
for (const build of builds) runNpm(['--silent', ...BUILDS[build]], { cwd: root, env });

const folder = `packages/${name}/test/`;
const files = leftOut.map((file) => `${folder}${file}.test.ts`);
console.error(`Left to npm test: ${[...files, 'any test that needs real weights'].join(', ')}.`);
const exclusions = files.flatMap((file) => ['--exclude', file]);
run(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', folder, ...exclusions, ...vitestArgs], {
  cwd: root,
  env,
});
