import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { run } from './run.mjs';

/**
 * The folder of one of the two packages of Node-API headers, in a checkout.
 *
 * @param {string} name
 */
export function installedHeaders(name) {
  return dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));
}

/**
 * Builds a CMake project, or only what changed in it.
 *
 * @param {string} source
 * @param {{ build?: string, headers?: (name: string) => string, options?: string[] }} [settings]
 */
export function compileAddon(source, { build = join(source, 'build'), headers = installedHeaders, options = [] } = {}) {
  // CMake reads CXX only when it first configures a folder, so another compiler starts that afresh.
  const { CXX } = process.env;
  const stamp = join(build, 'compiler.txt');
  if (CXX && !(existsSync(stamp) && readFileSync(stamp, 'utf8') === CXX))
    for (const name of ['CMakeCache.txt', 'CMakeFiles']) rmSync(join(build, name), { recursive: true, force: true });

  run('cmake', [
    ...['-S', source, '-B', build, '-DCMAKE_BUILD_TYPE=Release', ...options],
    ...(process.platform === 'win32' ? ['-GNinja', `-DCMAKE_CXX_COMPILER=${CXX ?? 'clang++'}`] : []),
    `-DNODE_API_HEADERS:PATH=${join(headers('node-api-headers'), 'include')}`,
    `-DNODE_ADDON_API:PATH=${headers('node-addon-api')}`,
  ]);
  if (CXX) writeFileSync(stamp, CXX);
  run('cmake', ['--build', build, '--parallel', String(availableParallelism())]);
}
