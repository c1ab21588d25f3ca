import type { Model } from '../../contract/model';
import { POOLINGS } from '../../contract/retrieval';
import { isUnsupported } from './inside';
import { check, expectError, failureOf, sameBits, type Rules } from './probe';

/** Rules for `Model.pool`, which encoders keep too. A backend that refuses it as `UNSUPPORTED_MODEL` passes. */
export const poolingRules: Rules = {
  async 'a pooled vector, if there can be one, depends only on its own text'(probe) {
    const { model } = probe;
    if (await cannotPool(model)) return;
    const texts = [1, 7, 33, 2].map((length) => ({ tokens: probe.tokens(length) }));
    // A decoder's `cls` vector depends on the first token alone.
    texts[2].tokens[0] = (texts[1].tokens[0] + 1) % model.info.vocabSize;
    for (const pooling of POOLINGS) {
      const together = await model.pool(texts, { pooling });
      const [alone] = await model.pool([texts[1]], { pooling });
      check(sameBits(alone, together[1]), `the ${pooling} vector differs in company`);
      check(!sameBits(together[1], together[2]), `two texts have the same ${pooling} vector`);
    }
  },

  async 'pooling, if there can be any, refuses bad texts and stops when it is aborted'(probe) {
    const { model } = probe;
    if (await cannotPool(model)) return;
    const options = { pooling: 'mean' } as const;
    await expectError('EMPTY_INPUT', () => model.pool([{ tokens: [] }], options));
    await expectError('INVALID_TOKEN', () => model.pool([{ tokens: [model.info.vocabSize] }], options));
    const controller = new AbortController();
    const pooled = failureOf(() =>
      model.pool([{ tokens: probe.tokens(9) }], { ...options, signal: controller.signal }),
    );
    controller.abort('enough');
    check((await pooled) === 'enough', "it did not reject with the signal's reason");
  },
};

function cannotPool(model: Model): Promise<boolean> {
  return isUnsupported(() => model.pool([], { pooling: 'mean' }));
}
