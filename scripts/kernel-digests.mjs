// What the checks under an emulator share: packages/backend-cpu/test/kernel_digests.cpp, and what it must print.
import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { root, run } from './run.mjs';

export const source = join(root, 'packages/backend-cpu');

/** @param {string} message */
export function fail(message) {
  console.error(message);
  process.exit(1);
}

/**
 * Builds the program in a folder that CMake has configured, and gives its path.
 *
 * @param {string} build
 */
export function buildDigests(build) {
  run('cmake', ['--build', build, '--target', 'kernel-digests', '--parallel', String(availableParallelism())]);
  return join(build, 'kernel-digests');
}

/**
 * Runs this machine's builds, which must agree. It gives a check of what the program has printed in another place, where
 * `isas` must have been chosen. Each line is a build, a kernel and a digest.
 *
 * @param {string} program
 */
export function digestChecker(program) {
  const here = execFileSync(program, { encoding: 'utf8' });
  const expected = here.match(/(?<=^scalar ).*/gm) ?? [];

  /** @type {(place: string, output: string, isas: string[]) => void} */
  const check = (place, output, isas) => {
    const wanted = isas.flatMap((isa) => expected.map((line) => `${isa} ${line}`));
    const found = output.trim().split(/\r?\n/);
    const missing = wanted.filter((line) => !found.includes(line));
    if (missing.length > 0 || found.length !== wanted.length)
      fail(`On ${place}, there are ${found.length} digests of ${wanted.length}, without:\n${missing.join('\n')}`);
    console.log(`${place}: ${isas.join(' and ')} gave the expected bits in ${expected.length} kernels`);
  };
  check(process.arch, here, [...new Set(here.match(/^\w+/gm))]);
  return check;
}
