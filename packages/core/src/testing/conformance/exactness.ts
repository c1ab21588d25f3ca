import type { Sequence } from '../../contract/sequence';
import type { Token } from '../../contract/token';
import { greedyToken, reduce } from '../../numerics/reduce';
import { check, expectEqual, expectError, sameBits, type Probe, type Rules } from './probe';

export const exactnessRules: Rules = {
  async 'logits depend on the tokens'(probe) {
    const { vocabSize } = probe.model.info;
    const [first, ...rest] = probe.tokens(3);
    const [a, b] = await Promise.all([first, (first + 1) % vocabSize].map((token) => probe.sequence([token, ...rest])));
    check(
      a.logits().length === vocabSize && a.logits().every(Number.isFinite),
      'a row is not vocabSize finite numbers',
    );
    check(!sameBits(a.logits(), b.logits()), 'an earlier token made no difference');
  },

  async 'logits do not depend on how tokens are split into steps'(probe) {
    const tokens = probe.tokens(Math.min(300, probe.model.info.contextLength));
    const [whole, split] = [await probe.sequence(), await probe.sequence()];
    await whole.step(tokens, { logits: 'all' });
    while (split.tokens.length < tokens.length) {
      const start = split.tokens.length;
      const part = tokens.slice(start, start + 1 + probe.random(probe.random(2) ? 3 : 40));
      await split.step(part, { logits: 'all' });
      split.commit();
      part.forEach((_, row) =>
        check(sameBits(split.logits(row), whole.logits(start + row)), `row ${start + row} differs`),
      );
    }
  },

  async 'logits do not depend on what else is in the batch'(probe) {
    const prompts = [1, 2, 7, 33, 50].map((length) => probe.tokens(length));
    const sequences = await Promise.all(prompts.map((prompt) => probe.sequence(prompt)));
    for (const [index, sequence] of sequences.entries())
      await probe.expectLogits(sequence.logits(), prompts[index], 'prefill');
    await Promise.all(sequences.map((sequence, index) => probe.expectContinues(sequence, prompts[index], 'decode')));
  },

  async 'any mix of steps, commits, forks and rewinds equals a fresh evaluation'(probe) {
    const walkers: Walker[] = [{ sequence: await probe.sequence(), tokens: [] }];
    for (let round = 0; round < 12; round++) {
      const parent = walkers[probe.random(walkers.length)];
      walkers.push({ sequence: probe.keep(parent.sequence.fork()), tokens: [...parent.tokens] });
      if (walkers.length > 3) walkers.splice(probe.random(walkers.length), 1)[0].sequence.dispose();
      await Promise.all(walkers.map((walker) => walk(probe, walker)));
    }
  },

  async 'a reused prefix gives the same logits, and stops before the first row that was asked for'(probe) {
    const tokens = probe.tokens(63);
    await probe.sequence(tokens);
    const again = await probe.sequence(tokens);
    await probe.expectLogits(again.logits(), tokens, `after reusing ${again.reusedRows} rows`);
    again.rewind(0);
    await again.step(tokens, { logits: 'all' });
    await probe.expectLogits(again.logits(0), tokens.slice(0, 1), 'the first row');
    expectEqual((await probe.sequence(tokens, { cacheKey: 'other' })).reusedRows, 0, 'rows reused under another key');
  },

  async 'a greedy chunk, if there is such a thing, gives the tokens of single steps and ends at a stop token'(probe) {
    const prompt = probe.tokens(28);
    const [plain, chunked] = [await probe.sequence(prompt), await probe.sequence(prompt)];
    if (!chunked.stepGreedy) return;
    const expected = [prompt[0]];
    while (expected.length <= 8) {
      await plain.step(expected.slice(-1));
      plain.commit();
      expected.push(greedyToken(plain.logits()));
    }
    const chosen = expected.slice(1);
    for (const stop of chosen) {
      const upToStop = chosen.slice(0, chosen.indexOf(stop) + 1);
      expectEqual(await chunked.stepGreedy(expected[0], 8, { stopTokens: [stop] }), upToStop, `stopped by ${stop}`);
      chunked.commit(0);
    }
    expectEqual(await chunked.stepGreedy(expected[0], 8), chosen, 'a whole chunk');
    chunked.commit(6);
    await probe.expectContinues(chunked, [...prompt, ...expected.slice(0, 6)], 'after a chunk');
  },

  async 'a prediction head, if there is one, depends only on the tokens and leaves its sequence alone'(probe) {
    const [tokens, drafts] = [probe.tokens(45), probe.tokens(3)];
    const [whole, pieced] = [await probe.sequence(tokens, { sharePrefix: false }), await probe.sequence(tokens)];
    if (!whole.forkHead || !pieced.forkHead) return;
    pieced.rewind(38);
    await pieced.step([...tokens.slice(38), ...drafts]);
    pieced.commit(7);
    const [atOnce, inSteps] = [probe.keep(whole.forkHead()), probe.keep(pieced.forkHead())];
    await atOnce.step(drafts, { logits: 'all' });
    for (const [row, token] of drafts.entries()) {
      await inSteps.step([token]);
      inSteps.commit();
      // The rows of a block see the later ones, so only the last step has the same tokens in sight.
      if (probe.model.info.draftHead?.block && row < drafts.length - 1) continue;
      check(sameBits(inSteps.logits(), atOnce.logits(row)), `row ${row} of the head differs`);
    }
    pieced.commit();
    await probe.expectContinues(pieced, [...tokens, ...drafts], 'after the drafts');
  },

  async 'reductions equal those of the logits, with or without them'(probe) {
    const [tokens, sequence] = [probe.tokens(4), await probe.sequence()];
    const options = { topK: 5, logSumExp: true, entropy: true };
    await sequence.step(tokens, { logits: 'all', reductions: options });
    const expected = tokens.map((_, row) => reduce(sequence.logits(row), options));
    expectEqual(sequence.reductions(), expected[3], 'the last row');
    await expectError('ROW_NOT_COMPUTED', () => sequence.reductions(0));
    sequence.commit(0);
    await sequence.step(tokens, { logits: 'none', reductions: { ...options, rows: 'all' } });
    expectEqual(
      tokens.map((_, row) => sequence.reductions(row)),
      expected,
      'every row',
    );
    await expectError('ROW_NOT_COMPUTED', () => sequence.logits());
  },
};

/** A sequence, and the plain list that it should equal. */
interface Walker {
  readonly sequence: Sequence;
  readonly tokens: Token[];
}

async function walk(probe: Probe, { sequence, tokens }: Walker): Promise<void> {
  if (tokens.length > 48 || probe.random(4) === 0) {
    tokens.length = probe.random(Math.min(tokens.length, 48) + 1);
    sequence.rewind(tokens.length);
  }
  const step = probe.tokens(1 + probe.random(16));
  const [row, count] = [probe.random(step.length), probe.random(step.length + 1)];
  await sequence.step(step, { logits: 'all' });
  sequence.commit(count);
  await probe.expectLogits(sequence.logits(row), [...tokens, ...step.slice(0, row + 1)], `row ${row}`);
  tokens.push(...step.slice(0, count));
  expectEqual(sequence.tokens, tokens, 'the committed tokens');
}
