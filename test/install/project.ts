import { spawnSync } from 'node:child_process';
import { cpSync, lstatSync, readdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { inject } from 'vitest';
import { scratchFolder } from '../support/scratch';
import { fixture } from '../support/sources';
import { ROOT } from './tarballs';

export const MODEL = fixture('tiny/llama.gguf');

/** The path of one of the tools in this folder's package.json. */
export const tool = (name: string) => join(ROOT, 'test/install/node_modules/.bin', name);

/** Whether to run a test that needs a program. CI runs every test. */
export const canRun = (program: string) => Boolean(process.env.CI) || !spawnSync(program, ['--version']).error;

/** A user's environment: `npm run` adds settings, and commands of the checkout. */
const ENVIRONMENT = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_PATH|INIT_CWD)/i.test(name))),
  PATH: process.env.PATH?.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter),
};

/** Returns what a command printed. If it fails, throws all that it printed. */
export function run(cwd: string, [command, ...args]: string[], env = {}) {
  const result = spawnSync(command, args, { cwd, env: { ...ENVIRONMENT, ...env }, encoding: 'utf8' });
  if (result.status === 0) return result.stdout;
  throw new Error(`${[command, ...args].join(' ')} failed:\n${result.error ?? result.stdout + result.stderr}`);
}

/** A user's new project outside the checkout, which has the programs and installs from the local registry. */
export function createProject() {
  const [folder, registry] = [scratchFolder(), inject('registryFolder')];
  cpSync(join(ROOT, 'test/install/programs'), folder, { recursive: true });
  cpSync(join(registry, '.npmrc'), join(folder, '.npmrc'));
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  const caches = {
    npm_config_cache: join(registry, 'npm'),
    BUN_INSTALL_CACHE_DIR: join(registry, 'bun'),
    ...Object.fromEntries(['CACHE', 'DATA', 'STATE'].map((kind) => [`XDG_${kind}_HOME`, join(registry, kind)])),
  };
  return {
    folder,
    run: (...command: string[]) => run(folder, command, caches),
    /** With npm, and no install script. */
    install: (...args: string[]) =>
      run(folder, ['npm', 'install', '--ignore-scripts', '--no-audit', '--prefer-offline', ...args], caches),
    /** Our packages that are installed. */
    installed: () => readdirSync(join(folder, 'node_modules/@tokenstep')),
    megabytes: () =>
      readdirSync(join(folder, 'node_modules'), { recursive: true, encoding: 'utf8' })
        .map((path) => lstatSync(join(folder, 'node_modules', path)))
        .reduce((sum, file) => sum + (file.isFile() ? file.size / 1e6 : 0), 0),
  };
}

/** What a program gives on the checkout's own build, which the other tests check. */
export const inCheckout = (...args: string[]) => run(join(ROOT, 'test/install/programs'), ['node', ...args]);
