import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';

const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url));

test.skipIf(process.platform === 'win32')('the tuner finds the best way at little cost, and follows a change', () => {
  const program = join(scratchFolder(), 'trial');
  const sources = [beside('tuner_trial.cpp'), beside('../cpp/tuner.cpp')];
  execFileSync(process.env.CXX ?? 'c++', ['-std=c++20', '-I', beside('../cpp'), ...sources, '-o', program]);
  const trial = (...machine: number[]) =>
    execFileSync(program, machine.map(String), { encoding: 'utf8' })
      .trim()
      .split('\n')
      .map((line) => line.split(' ').map(Number));

  for (const [tiling, threads] of [
    [0, 16],
    [3, 16],
    [0, 8],
    [2, 4],
  ]) {
    const [before, after] = trial(tiling, threads, 0.3, 0.1);
    expect([before.slice(0, 2), after.slice(0, 2)]).toEqual([
      [tiling, threads],
      [0, 16],
    ]);
    // Starting in the best place, it pays only for its trials.
    expect(before[2]).toBeLessThan(tiling === 0 && threads === 16 ? 1.03 : 1.25);
  }
  // A gain that is within the margin is left.
  expect(trial(3, 16, 0.01, 0)[0].slice(0, 2)).toEqual([0, 16]);
});
