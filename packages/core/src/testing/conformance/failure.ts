import { check, expectError, failureOf, sameBits, type Rules } from './probe';

export const failureRules: Rules = {
  async 'misuse is a typed error that leaves the sequence as it was'(probe) {
    const { vocabSize, contextLength } = probe.model.info;
    const empty = await probe.sequence();
    await expectError('ROW_NOT_COMPUTED', () => empty.logits());
    await expectError('ROW_NOT_COMPUTED', () => empty.commit());
    const prompt = probe.tokens(3);
    const sequence = await probe.sequence(prompt);
    for (const token of [-1, vocabSize, 0.5, NaN]) await expectError('INVALID_TOKEN', () => sequence.step([0, token]));
    await expectError('EMPTY_INPUT', () => sequence.step([]));
    if (contextLength !== Infinity)
      await expectError('CONTEXT_OVERFLOW', () => sequence.step(new Int32Array(contextLength - 2)));
    for (const row of [0, 3, -1]) await expectError('ROW_NOT_COMPUTED', () => sequence.logits(row));
    await expectError('INVALID_ARGUMENT', () => sequence.logits(2, new Float32Array(1)));
    await expectError('INVALID_ARGUMENT', () => sequence.commit(4));
    for (const length of [-1, 4, 0.5]) await expectError('INVALID_ARGUMENT', () => sequence.rewind(length));
    await probe.expectContinues(sequence, prompt, 'after the errors');
  },

  async 'a sequence takes one step at a time'(probe) {
    const [tokens, sequence] = [probe.tokens(3), await probe.sequence()];
    const step = sequence.step(tokens);
    const misuses = [
      (): unknown => sequence.step([0]),
      (): unknown => sequence.commit(),
      (): unknown => sequence.rewind(0),
    ];
    await Promise.all([step, ...misuses.map((misuse) => expectError('STEP_IN_PROGRESS', misuse))]);
    await probe.expectLogits(sequence.logits(), tokens, 'the first step');
  },

  async 'an aborted step leaves its sequence as it was, and touches no other'(probe) {
    const [tokens, sequence] = [probe.tokens(6), await probe.sequence()];
    await sequence.step(tokens, { logits: 'all' });
    sequence.commit(2);
    const row = sequence.logits(4);
    const controller = new AbortController();
    const aborted = failureOf(() => sequence.step(probe.tokens(40), { signal: controller.signal }));
    const other = probe.sequence(tokens);
    controller.abort(new Error('stop'));
    check((await aborted) === controller.signal.reason, "the step did not reject with the signal's reason");
    check(
      (await failureOf(() => sequence.step([0], { signal: controller.signal }))) === controller.signal.reason,
      'a step began after the abort',
    );
    check(sameBits(sequence.logits(4), row), 'the rows of the step before changed');
    sequence.commit(5);
    await probe.expectContinues(sequence, tokens.slice(0, 5), 'the aborted sequence');
    await probe.expectLogits((await other).logits(), tokens, 'its companion');
  },

  async 'a disposed sequence refuses everything, and ends its step'(probe) {
    const sequence = await probe.sequence(probe.tokens(3));
    const step = sequence.step([0]);
    sequence[Symbol.dispose]();
    await expectError('DISPOSED', () => step);
    await expectError('DISPOSED', () => sequence.step([0]));
    await expectError('DISPOSED', () => sequence.logits());
    await expectError('DISPOSED', () => sequence.commit());
    await expectError('DISPOSED', () => sequence.rewind(0));
    await expectError('DISPOSED', () => sequence.fork());
  },

  async 'disposing of a model waits for its steps, and then refuses everything'(probe) {
    const sequence = await probe.sequence();
    let isDone = false;
    const step = sequence.step(probe.tokens(20)).then(() => (isDone = true));
    await probe.model[Symbol.asyncDispose]();
    check(isDone, 'dispose resolved before the step');
    await step;
    await expectError('DISPOSED', () => sequence.step([0]));
    await expectError('DISPOSED', () => probe.model.createSequence());
  },
};
