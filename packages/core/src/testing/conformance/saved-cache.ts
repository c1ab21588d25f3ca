import type { Sequence } from '../../contract/sequence';
import type { Token } from '../../contract/token';
import { check, expectEqual, type Probe, type Rules } from './probe';

/** Rules for `saveCache` and `loadCache`. A backend whose sequences lack them passes. */
export const savedCacheRules: Rules = {
  async 'a saved cache, if there can be one, stands in for evaluating its tokens'(probe) {
    const tokens = probe.tokens(45);
    const saved = await bytesOf(await decoded(probe, tokens));
    const restored = await probe.sequence(probe.tokens(3), { sharePrefix: false });
    if (!restored.loadCache) return;
    const load = await restored.loadCache(saved, tokens);
    check(load.tokens > 0, `it was ignored as ${load.ignored}`);
    probe.model.resetCounters();
    await restored.step([...tokens.slice(load.tokens), tokens[0]]);
    expectEqual(probe.model.counters().rows, tokens.length + 1 - load.tokens, 'the rows evaluated');
    restored.commit();
    await probe.expectContinues(restored, [...tokens, tokens[0]], 'after a load');
  },

  async 'a saved cache, if there can be one, holds nothing of other sequences'(probe) {
    const tokens = probe.tokens(45);
    const copies: string[] = [];
    for (let round = 0; round < 2; round++) {
      // This leaves other contents in the memory that the next sequence gets.
      const other = await probe.sequence(probe.tokens(16), { sharePrefix: false });
      for (const rows of [16, 16, 15]) await extend(other, probe.tokens(rows));
      other.dispose();
      const sequence = await decoded(probe, tokens);
      copies.push((await bytesOf(sequence)).join());
      sequence.dispose();
    }
    check(copies[0] === copies[1], 'the same steps gave other bytes');
  },
};

/** A prefill and then short steps, so that a recurrent state has a journal. */
async function decoded(probe: Probe, tokens: readonly Token[]): Promise<Sequence> {
  const sequence = await probe.sequence(tokens.slice(0, 30), { sharePrefix: false });
  for (let first = 30; first < tokens.length; first += 5) await extend(sequence, tokens.slice(first, first + 5));
  return sequence;
}

async function extend(sequence: Sequence, tokens: readonly Token[]): Promise<void> {
  await sequence.step(tokens);
  sequence.commit();
}

async function bytesOf(sequence: Sequence): Promise<Uint8Array> {
  const parts: Uint8Array<ArrayBuffer>[] = [];
  for await (const part of sequence.saveCache?.() ?? []) parts.push(part.slice());
  return new Uint8Array(await new Blob(parts).arrayBuffer());
}
