// Builds the addon of the package in the working directory, or the CMake project in the folder that is given.
// CMake rebuilds only what changed.
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { checkPrerequisites } from './prerequisites.mjs';
import { run } from './run.mjs';

const require = createRequire(resolve('package.json'));
const folderOf = (/** @type {string} */ name) => dirname(require.resolve(`${name}/package.json`));

const source = process.argv[2] ?? '.';
const build = join(source, 'build');

checkPrerequisites();
run('cmake', [
  ...['-S', source, '-B', build, '-DCMAKE_BUILD_TYPE=Release'],
  `-DNODE_API_HEADERS=${join(folderOf('node-api-headers'), 'include')}`,
  `-DNODE_ADDON_API=${folderOf('node-addon-api')}`,
]);
run('cmake', ['--build', build, '--parallel', String(availableParallelism())]);
