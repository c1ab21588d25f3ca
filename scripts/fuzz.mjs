// Runs the fuzzers and simulations for longer than `npm test` does, and with fresh seeds.
import { spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' } },
});
const rounds = Number(values.rounds);
const runs = process.env.FUZZ_RUNS ?? '20';
if (!(rounds >= 1 && Number(runs) >= 1)) {
  console.error('Usage: [FUZZ_RUNS=20] [TEST_SEED=n] npm run fuzz -- [--rounds 3] [parts of test file names]');
  process.exit(2);
}

const names = positionals.length > 0 ? positionals : ['fuzz', 'simulation'];
const cwd = fileURLToPath(new URL('..', import.meta.url));
// Vitest cannot stop a loop that never yields, so the whole round has a limit too.
const timeout = Math.ceil(180_000 + 30_000 * Number(runs));

for (let round = 0; round < rounds; round++) {
  const seed = process.env.TEST_SEED ? Number(process.env.TEST_SEED) + round : randomInt(2 ** 31);
  // Before the run, since a crash or a hang reports nothing.
  console.log(`Round ${round + 1} of ${rounds}: TEST_SEED=${seed} FUZZ_RUNS=${runs}`);
  const args = ['node_modules/vitest/vitest.mjs', 'run', '--reporter=dot', `--testTimeout=${timeout}`, ...names];
  const env = { ...process.env, TEST_SEED: String(seed), FUZZ_RUNS: runs };
  const { status, error } = spawnSync(process.execPath, args, { cwd, env, timeout, stdio: 'inherit' });
  if (status === 0) continue;
  const again = `TEST_SEED=${seed} FUZZ_RUNS=${runs} npm run fuzz -- --rounds 1 ${positionals.join(' ')}`;
  console.error(`${error ? `It did not end (${error.message})` : 'It failed'}. To repeat it: ${again}`);
  process.exit(1);
}
