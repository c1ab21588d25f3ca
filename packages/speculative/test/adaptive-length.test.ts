import { scriptedBackend } from '@tokenstep/core/testing';
import { adaptiveLength } from '@tokenstep/speculative';
import { expect, test } from 'vitest';
import { seededRandom } from '../../core/src/testing/random';

/** A made-up machine, whose steps cost a little more for each row and much more for each tile of four. */
async function machine(draftMsForToken: number) {
  const policy = adaptiveLength(await scriptedBackend().load('any'));
  const random = seededRandom(1);
  const stepCost = (rows: number) => 5 + 4.8 * Math.ceil(rows / 4) + 0.2 * rows;
  /** Gives the lengths that were chosen, and the speed over that of plain steps. */
  return (steps: number, acceptance: number) => {
    const lengths: number[] = [];
    let [tokens, ms] = [0, 0];
    while (lengths.length < steps) {
      const drafted = policy.next();
      let accepted = 0;
      while (accepted < drafted && random(1000) < 1000 * acceptance) accepted++;
      const [draftMs, stepMs] = [drafted * draftMsForToken, stepCost(drafted + 1)];
      policy.observe?.({ drafted, accepted, draftMs, stepMs: stepMs * (1 + random(100) / 1000) });
      lengths.push(drafted);
      [tokens, ms] = [tokens + accepted + 1, ms + draftMs + stepMs];
    }
    return { lengths, speed: (tokens / ms) * stepCost(1) };
  };
}

test('it grows while drafts are right, and shortens after rejections', async () => {
  const run = await machine(0.3);
  expect(run(80, 1).lengths.at(-1)).toBeGreaterThan(24);
  const { lengths } = run(16, 0);
  expect(lengths).toEqual(lengths.toSorted((a, b) => b - a));
  expect([lengths[1] < lengths[0], lengths[2] < lengths[1], lengths[15] <= 3]).toEqual([true, true, true]);
});

test('it finds the edge of a tile', async () => {
  const run = await machine(0.5);
  run(50, 0.6);
  const { lengths, speed } = run(300, 0.6);
  expect(lengths.toSorted((a, b) => a - b)[150]).toBe(3);
  expect(speed).toBeGreaterThan(1.6);
});

test.each([
  ['a useless drafter', 2, 0],
  ['a good drafter that is slower than the model', 15, 0.9],
])('with %s it falls to zero, and costs next to nothing', async (_, draftMs, acceptance) => {
  const run = await machine(draftMs);
  run(30, acceptance);
  const { lengths, speed } = run(1000, acceptance);
  expect(lengths.filter((length) => length === 0).length).toBeGreaterThan(900);
  expect(speed).toBeGreaterThan(0.97);
});

test('it starts again when drafts come right', async () => {
  const run = await machine(2);
  run(200, 0);
  expect(run(200, 0.95).speed).toBeGreaterThan(1.5);
});
