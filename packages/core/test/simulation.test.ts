import type { ScriptedOptions } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';
import { VOCAB_SIZE } from '../src/testing/byte-tokenizer';
import { scriptedEngine } from '../src/testing/scripted-engine';
import { simulate } from './simulation/simulate';

const OUTCOMES = [
  ...['aborted', 'preemptions', 'prefixHits', 'BUSY', 'CONTEXT_OVERFLOW', 'DISPOSED', 'INVALID_ARGUMENT'],
  ...['OUT_OF_MEMORY', 'ROW_NOT_COMPUTED', 'STEP_IN_PROGRESS', 'UNCOMMITTED_STEP', 'overlaps', 'losses'],
];
// Its noise differs from the model's, so that one cannot pass for the other.
const head = (history: readonly number[]) => history.length % 200;

test.for<[string, ScriptedOptions, string[]]>([
  ['pages', {}, ['greedy', 'interruptions']],
  ['pages and two sliding windows', { windows: [5, 40] }, ['greedy', 'interruptions']],
  ['a sliding window, states and a prediction head', { memory: 'hybrid', windows: [9], head }, []],
  ['states', { memory: 'recurrent' }, ['greedy']],
  ['pages, states and a prediction head', { memory: 'hybrid', head }, []],
])('random calls on a model with %s keep the contract', async ([, options, further]) => {
  const seen = await simulate((dice) => {
    const engine = scriptedEngine({ ...options, pageTokens: dice.pick([2, 4, 32]) });
    return Promise.resolve({ engine, vocabSize: VOCAB_SIZE });
  }, 60);
  expect([...OUTCOMES, ...further].filter((outcome) => !seen[outcome])).toEqual([]);
});
