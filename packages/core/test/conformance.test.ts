import type { Model, SchedulerOptions, Sequence } from '@tokenstep/core';
import { conformanceSuite, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { describe, expect, test } from 'vitest';

describe.each<ScriptedOptions & SchedulerOptions>([
  { pageTokens: 4, batchRows: 64 },
  { pageTokens: 32, batchRows: 7 },
  { contextLength: 64, cacheBytes: 256 },
  { memory: 'hybrid', head: () => undefined },
  { memory: 'hybrid', head: () => undefined, batchRows: 7, checkpointBytes: 0 },
  { memory: 'hybrid', head: () => undefined, contextLength: 64, cacheBytes: 256, checkpointBytes: 2048 },
  { windows: [1, 6, 33] },
  { windows: [6], batchRows: 7, checkpointBytes: 0 },
  { windows: [6], contextLength: 64, cacheBytes: 512 },
  { memory: 'recurrent', pageTokens: 2 },
])('the scripted backend with %o', ({ cacheBytes, checkpointBytes, ...options }) => {
  for (const { name, run } of conformanceSuite(() =>
    scriptedBackend(options).load('any', { mtp: 'head' in options, scheduler: { cacheBytes, checkpointBytes } }),
  ))
    test(name, run);
});

describe('the suite catches', () => {
  const broken = (breakSequence: (sequence: Sequence) => void) => async (): Promise<Model> => {
    const model = await scriptedBackend().load('any');
    const createSequence = () => {
      const sequence = model.createSequence();
      breakSequence(sequence);
      return sequence;
    };
    return { ...model, createSequence };
  };
  const failures = async (load: () => Promise<Model>) => {
    const outcomes = await Promise.allSettled(conformanceSuite(load, 5).map(({ run }) => run()));
    return outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason.message] : [])).join('\n');
  };

  test('a last bit that depends on the row', async () => {
    const load = broken((sequence) => {
      const logits = sequence.logits.bind(sequence);
      sequence.logits = (row, into) => {
        const values = logits(row, into);
        new Uint32Array(values.buffer)[3] ^= (row ?? 0) & 1;
        return values;
      };
    });
    expect(await failures(load)).toMatch(/seed 5: logits do not depend on how tokens are split/);
  });

  test('a leaked page', async () => {
    expect(await failures(broken((sequence) => (sequence.dispose = () => undefined)))).toMatch(/pages are in use/);
  });
});
