// Cross-compiles the CPU kernels for arm64, and runs them under qemu-user. Every kernel of each build
// must give the bits that this machine's builds give. It needs the addon to have been built.
import { execFileSync, spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const [COMPILER, EMULATOR] = ['aarch64-linux-gnu-g++', 'qemu-aarch64'];
const source = join(root, 'packages/backend-cpu');
const [host, arm] = [join(source, 'build'), join(source, 'build/arm64')];

/** @param {string} message */
function fail(message) {
  console.error(message);
  process.exit(1);
}

/**
 * Each line is a build, a kernel and a digest.
 *
 * @param {string} command
 * @param {string[]} args
 */
function digests(command, args) {
  const lines = execFileSync(command, args, { encoding: 'utf8' }).trim().split('\n');
  return lines.map((line) => line.split(' '));
}

for (const tool of [COMPILER, EMULATOR]) {
  if (spawnSync(tool, ['--version']).error)
    fail(`${tool} is missing: on Debian or Ubuntu, install g++-aarch64-linux-gnu and qemu-user.`);
}
run('cmake', [
  ...['-S', source, '-B', arm, '-DCMAKE_BUILD_TYPE=Release', '-DCMAKE_EXE_LINKER_FLAGS=-static'],
  ...['-DCMAKE_SYSTEM_NAME=Linux', '-DCMAKE_SYSTEM_PROCESSOR=aarch64', `-DCMAKE_CXX_COMPILER=${COMPILER}`],
]);
for (const build of [host, arm])
  run('cmake', ['--build', build, '--target', 'kernel-digests', '--parallel', String(availableParallelism())]);

const here = digests(join(host, 'kernel-digests'), []);
const expected = new Map(here.filter(([isa]) => isa === 'scalar').map(([, kernel, digest]) => [kernel, digest]));

/**
 * @param {string} place
 * @param {string[][]} lines
 * @param {string[]} isas - The builds that must have been chosen there.
 */
function check(place, lines, isas) {
  const wanted = isas.flatMap((isa) => [...expected].map((entry) => [isa, ...entry].join(' ')));
  const found = lines.map((line) => line.join(' '));
  const missing = wanted.filter((line) => !found.includes(line));
  if (missing.length > 0 || found.length !== wanted.length)
    fail(`On ${place}, there are ${found.length} digests of ${wanted.length}, without:\n${missing.join('\n')}`);
  console.log(`${place}: ${isas.join(' and ')} gave the expected bits in ${expected.size} kernels`);
}

const emulated = (/** @type {string} */ cpu) => digests(EMULATOR, ['-cpu', cpu, join(arm, 'kernel-digests')]);
check(process.arch, here, [...new Set(here.map(([isa]) => isa))]);
check('The newest Arm', emulated('max'), ['scalar', 'neon', 'i8mm']);
check('Neoverse N1', emulated('neoverse-n1'), ['scalar', 'neon']);
// It has no dot-product instructions.
check('Cortex-A53', emulated('cortex-a53'), ['scalar']);
