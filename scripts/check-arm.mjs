// Cross-compiles the CPU kernels for arm64, and runs them under qemu-user. Every kernel of each build must give the bits
// that this machine's builds give. It needs the addon to have been built.
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { buildDigests, digestChecker, fail, source } from './kernel-digests.mjs';
import { run } from './run.mjs';

const [COMPILER, EMULATOR] = ['aarch64-linux-gnu-g++', 'qemu-aarch64'];
const arm = join(source, 'build/arm64');

for (const tool of [COMPILER, EMULATOR]) {
  if (spawnSync(tool, ['--version']).error)
    fail(`${tool} is missing: on Debian or Ubuntu, install g++-aarch64-linux-gnu and qemu-user.`);
}
run('cmake', [
  ...['-S', source, '-B', arm, '-DCMAKE_BUILD_TYPE=Release'],
  ...['-DCMAKE_SYSTEM_NAME=Linux', '-DCMAKE_SYSTEM_PROCESSOR=aarch64', `-DCMAKE_CXX_COMPILER=${COMPILER}`],
]);
const check = digestChecker(buildDigests(join(source, 'build')));
const program = buildDigests(arm);

/** @type {(cpu: string, ...isas: string[]) => string} */
const emulated = (cpu, ...isas) => execFileSync(EMULATOR, ['-cpu', cpu, program, ...isas], { encoding: 'utf8' });
check('The newest Arm', emulated('max', 'i8mm'), ['i8mm']);
check('Neoverse N1', emulated('neoverse-n1', 'neon', 'i8mm'), ['neon']);
// It has no dot-product instructions.
check('Cortex-A53', emulated('cortex-a53'), ['scalar']);
