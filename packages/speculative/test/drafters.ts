import type { Drafter } from '@tokenstep/core';
import fc from 'fast-check';
import { seededRandom } from '../../core/src/testing/random';

/** Knows the answer, and spoils one token in `spoilEvery`. It guesses past any limit. */
export function oracle(answer: readonly number[], spoilEvery = Infinity): Drafter {
  return {
    draft({ history, context: { promptLength = 0, droppedTokens = 0 } }) {
      const done = history.length - promptLength + droppedTokens;
      return [...answer.map((token, index) => ((index + 1) % spoilEvery === 0 ? token ^ 1 : token)), 256, 97, 97].slice(
        done,
      );
    },
  };
}

const MISCHIEF: Drafter['draft'][] = [
  () => Array(500).fill(97),
  () => Int32Array.of(98, 256, 98),
  () => [97, 1e6],
  () => [-1],
  () => [NaN],
  () => undefined as never,
  () => ({ length: 1e9 }),
  () => Promise.reject('not even an error'),
  ({ history }) => ((history as number[]).fill(0).splice(1), [99]),
  ({ context }) => (
    Object.assign(context, { seed: 0, state: 0, promptLength: 0 }),
    (context.stopTokens as number[]).push(97),
    [99]
  ),
];

function malicious(seed: number): Drafter {
  const random = seededRandom(seed);
  return { draft: (request) => MISCHIEF[random(MISCHIEF.length)](request, undefined) };
}

/** Functions from the true answer to a drafter. */
export const anyDrafter = fc.oneof(
  fc.constant((answer: readonly number[]) => oracle(answer)),
  fc.integer({ min: 1, max: 5 }).map((every) => (answer: readonly number[]) => oracle(answer, every)),
  fc.nat().map((seed) => () => malicious(seed)),
);

export const anyLength = fc.constantFrom(undefined, 1, 3, 50, { min: 2, max: 6 });
