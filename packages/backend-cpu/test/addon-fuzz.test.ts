// The fuzzer runs in a process of its own, so that a crash or a hang is a failure that names its seed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

/** A case takes milliseconds, so one that takes this long will never end. */
const HANG_MS = 120_000;

const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url));

async function fuzz(kind: string, cases: number) {
  const args = ['--import', 'tsx', beside('fuzz/run.ts'), kind, String(cases), process.env.FUZZ_TARGET ?? 'cpu'];
  const child = spawn(process.execPath, args, { cwd: beside('../../..') });
  const [ended, errors] = [once(child, 'close'), text(child.stderr)];
  const watchdog = setTimeout(() => child.kill('SIGKILL'), HANG_MS);
  let lastLine = '';
  for await (lastLine of createInterface(child.stdout)) watchdog.refresh();
  clearTimeout(watchdog);
  const [status, signal] = await ended;
  expect(signal ?? status, `Repeat with TEST_SEED=${lastLine}\n${await errors}`).toBe(0);
  return JSON.parse(lastLine) as { ran: number; refused: number; operations: number };
}

test('a mutated plan is refused, or runs as it does on the scalar build', { timeout: 0 }, async () => {
  const { ran, refused, operations } = await fuzz('plans', 300);
  expect(Math.min(ran, refused) / (ran + refused)).toBeGreaterThan(0.2);
  expect(operations).toBe(24);
});

test('a spoilt call is refused, or runs', { timeout: 0 }, async () => {
  const { ran, refused } = await fuzz('calls', 60);
  expect(Math.min(ran, refused) / (ran + refused)).toBeGreaterThan(0.2);
});
