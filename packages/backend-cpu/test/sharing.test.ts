import { setImmediate } from 'node:timers/promises';
import { cpu } from '@tokenstep/backend-cpu';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { needsRealModels } from '../../../test/support/real';
import { fixture, SMOLLM2 } from '../../../test/support/sources';
import { hostMemory } from '../../native/src/host-memory';

const GIB = 2 ** 30;
afterEach(() => void vi.restoreAllMocks());

test("the cache's budget follows a container's limit, and the context does not", async () => {
  await using roomy = await cpu().load(fixture('tiny/llama.gguf'));
  vi.spyOn(process, 'constrainedMemory').mockReturnValue(GIB);
  vi.spyOn(process.memoryUsage, 'rss').mockReturnValue(GIB - 2 ** 20);
  expect(hostMemory()).toEqual({ freeBytes: 2 ** 20, totalBytes: GIB });

  await using confined = await cpu().load(fixture('tiny/llama.gguf'));
  const before = confined.capacity().freeTokens;
  using sequence = confined.createSequence();
  await sequence.step([1]);
  const pageBytes = confined.cacheUsage().bytes;
  expect(before).toBe(32 * Math.floor((0.75 * 2 ** 20) / pageBytes));
  expect(roomy.capacity().freeTokens).toBeGreaterThan(before);
  expect(confined.info).toEqual(roomy.info);
});

describe('on real weights', () => {
  needsRealModels();

  test('a short prompt interrupts the batch of a long one, and no logit changes', async () => {
    await using model = await cpu({ threads: 1 }).load(SMOLLM2, { quantize: 'q8_0' });
    const outcomes: boolean[] = [];
    async function lastRow(length: number) {
      using sequence = model.createSequence({ sharePrefix: false });
      const tokens = Array.from({ length }, (_, index) => 100 + index);
      await sequence.step(tokens, { onBatch: ({ succeeded }) => outcomes.push(succeeded) });
      return sequence.logits().slice();
    }
    const alone = [await lastRow(300), await lastRow(20)];
    expect(outcomes).not.toContain(false);

    const long = lastRow(300);
    // By then its first batch has begun.
    for (let turn = 0; turn < 3; turn++) await setImmediate();
    expect(await Promise.all([long, lastRow(20)])).toEqual(alone);
    expect(outcomes).toContain(false);
  });
});
