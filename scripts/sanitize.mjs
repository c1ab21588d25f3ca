// Runs the CPU backend's tests on an addon that is built with GCC's sanitizers. For Linux.
//
//   node scripts/sanitize.mjs [address | thread] [names of test files...]
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { startVitest } from 'vitest/node';
import { compileAddon } from './compile-addon.mjs';
import { root, run } from './run.mjs';

const SANITIZERS = {
  address: {
    // With the checks for null, GCC cannot compare the addresses of functions in a constant expression.
    flags:
      '-fsanitize=address,undefined,float-cast-overflow -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS',
    library: 'libasan.so',
    // Node leaves its own memory to the end of the process.
    options: 'detect_leaks=0',
    tests: ['addon', 'operations', 'conformance', 'backend', 'prediction-head', 'process', 'simulation'],
  },
  thread: {
    flags: '-fsanitize=thread',
    library: 'libtsan.so',
    // Node's atomics are not instrumented, so its own calls of memcpy and free would look like races.
    options: 'ignore_interceptors_accesses=1 detect_deadlocks=0 report_thread_leaks=0 halt_on_error=1',
    tests: ['addon-fuzz', 'backend', 'process', 'simulation'],
  },
};

const source = join(root, 'packages/backend-cpu');
const libraryPath = (/** @type {string} */ name) =>
  execFileSync('g++', [`-print-file-name=${name}`], { encoding: 'utf8' }).trim();

const [chosen, ...names] = process.argv.slice(2);
if (chosen === undefined) {
  for (const name of Object.keys(SANITIZERS)) run(process.execPath, [process.argv[1], name]);
} else if (chosen === 'address' || chosen === 'thread') {
  const folder = join(source, 'build', `sanitize-${chosen}`);
  const flags = `-DCMAKE_CXX_FLAGS=-O1 -g1 ${SANITIZERS[chosen].flags}`;
  compileAddon(source, { build: folder, options: ['-DCMAKE_BUILD_TYPE=None', '-DCMAKE_CXX_COMPILER=g++', flags] });
  await test(folder, SANITIZERS[chosen]);
} else {
  console.error(`There is no sanitizer '${chosen}': name address or thread, or none for both.`);
  process.exitCode = 2;
}

/**
 * Reports go to files, so that one is seen whichever process makes it, and whatever a test expects of that process.
 *
 * @param {string} folder
 * @param {typeof SANITIZERS.address} sanitizer
 */
async function test(folder, { library, options, tests }) {
  const reports = join(folder, 'reports');
  rmSync(reports, { recursive: true, force: true });
  mkdirSync(reports);
  const settings = `${options} allocator_may_return_null=1 log_path='${join(reports, 'report')}'`;
  // These reach the processes that run the tests, and not this one.
  Object.assign(process.env, {
    LD_PRELOAD: [library, 'libstdc++.so'].map(libraryPath).join(' '),
    NODE_OPTIONS: `--require ${JSON.stringify(join(source, 'test/use-sanitized.cjs'))}`,
    SANITIZED_ADDON: join(folder, 'tokenstep-cpu.node'),
    ASAN_OPTIONS: settings,
    TSAN_OPTIONS: settings,
    UBSAN_OPTIONS: 'print_stacktrace=1',
  });
  const files = (names.length > 0 ? names : tests).map((name) => `packages/backend-cpu/test/${name}`);
  await startVitest('test', files, { root, watch: false, reporters: ['dot'] });
  for (const name of readdirSync(reports)) {
    console.error(readFileSync(join(reports, name), 'utf8'));
    process.exitCode = 1;
  }
}
