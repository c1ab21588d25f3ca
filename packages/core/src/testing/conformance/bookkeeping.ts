import { check, expectEqual, expectError, sameBits, type Rules } from './probe';

export const bookkeepingRules: Rules = {
  async 'a step commits nothing, and commit may be called again with a larger count'(probe) {
    const [tokens, sequence] = [probe.tokens(5), await probe.sequence()];
    await sequence.step(Int32Array.from(tokens));
    expectEqual(sequence.tokens, [], 'after the step');
    sequence.commit(2);
    sequence.commit(4);
    await expectError('INVALID_ARGUMENT', () => sequence.commit(3));
    await probe.expectContinues(sequence, tokens.slice(0, 4), 'after the commits');
  },

  async 'stepping again needs a commit, and commit(0) discards'(probe) {
    const prompt = probe.tokens(3);
    const sequence = await probe.sequence(prompt);
    await sequence.step(probe.tokens(2));
    await expectError('UNCOMMITTED_STEP', () => sequence.step([0]));
    sequence.commit(0);
    await probe.expectContinues(sequence, prompt, 'after the discard');
  },

  async 'rows stay readable until the next step or rewind, in arrays that the caller owns'(probe) {
    const [tokens, sequence] = [probe.tokens(3), await probe.sequence()];
    await sequence.step(tokens, { logits: 'all' });
    sequence.commit(1);
    sequence.logits(2).fill(0);
    const into = new Float32Array(probe.model.info.vocabSize);
    check(sequence.logits(2, into) === into, 'logits did not return the array that it was given');
    await sequence.step([0]);
    await probe.expectLogits(into, tokens, 'an uncommitted row');
    sequence.rewind(1);
    await expectError('ROW_NOT_COMPUTED', () => sequence.logits());
  },

  async 'a step takes its tokens when it is called'(probe) {
    const [tokens, sequence] = [probe.tokens(3), await probe.sequence()];
    const scratch = [...tokens];
    const step = sequence.step(scratch);
    scratch.fill(0);
    await step;
    sequence.commit();
    await probe.expectContinues(sequence, tokens, 'after the array was changed');
  },

  async 'a fork inherits the last committed row, shares the cache, and outlives its parent'(probe) {
    const [tokens, parent] = [probe.tokens(40), await probe.sequence()];
    await parent.step(tokens, { logits: 'all' });
    parent.commit(37);
    const before = probe.model.cacheUsage();
    const fork = probe.keep(parent.fork());
    expectEqual(probe.model.cacheUsage(), before, 'the cache after a fork');
    check(sameBits(fork.logits(), parent.logits(36)), 'the fork has other logits');
    await probe.expectContinues(fork, tokens.slice(0, 37), 'the fork');
    parent.commit();
    await probe.expectContinues(parent, tokens, 'the parent');
    parent.dispose();
    await probe.expectContinues(fork, [...fork.tokens], 'the orphan');
  },

  async 'rewind works to any length'(probe) {
    const tokens = probe.tokens(63);
    const sequence = await probe.sequence(tokens);
    for (const length of [63, 33, 32, 31, 1, 0]) {
      sequence.rewind(length);
      await probe.expectContinues(sequence, tokens.slice(0, length), `rewound to ${length}`);
    }
  },
};
