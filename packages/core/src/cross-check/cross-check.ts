import type { Backend } from '../contract/backend';
import type { Model } from '../contract/model';
import { TokenstepError } from '../errors';
import { CheckedSequence, firstDifference, mismatch } from './checked-sequence';

/**
 * A backend that does every step on two, and rejects with `BACKEND_MISMATCH` at the first row on which they differ by a
 * bit. It compares all the logits of each row that anything is asked of, drafts included, and every reduction. It is as
 * slow as the slower of the two, and its counters are those of `backend`.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { cuda } from '@tokenstep/backend-cuda';
 * import { crossCheck, generate } from '@tokenstep/core';
 *
 * const model = await crossCheck(cuda(), cpu()).load('hf:HuggingFaceTB/SmolLM2-135M-Instruct');
 * await generate(model, { prompt: 'Once upon a time', maxTokens: 32 });
 * ```
 */
export function crossCheck(backend: Backend, reference: Backend): Backend {
  const names = `${backend.name} and ${reference.name}`;
  return {
    name: backend.name,
    async load(source, options) {
      const model = await backend.load(source, options);
      let other: Model | undefined;
      try {
        other = await reference.load(source, options);
        if (model.info.fingerprint === other.info.fingerprint) return checkedModel(model, other, names);
        throw new TokenstepError(
          'BACKEND_MISMATCH',
          `${names} read different weights: check that ${source} is not changing.`,
        );
      } catch (error) {
        await Promise.all([model.dispose(), other?.dispose()]);
        throw error;
      }
    },
  };
}

function checkedModel(model: Model, reference: Model, names: string): Model {
  const dispose = async (): Promise<void> => {
    await Promise.all([model.dispose(), reference.dispose()]);
  };
  // The loop goes on without a drafter that fails, so a difference in a draft also fails every later step.
  const verdict = { names };
  return {
    info: model.info,
    tokenizer: model.tokenizer,
    createSequence: (options) =>
      new CheckedSequence(model.createSequence(options), reference.createSequence(options), verdict),
    async adapt(options) {
      const variant = await model.adapt(options);
      try {
        return checkedModel(variant, await reference.adapt(options), names);
      } catch (error) {
        await variant.dispose();
        throw error;
      }
    },
    async unembed(hidden) {
      const [ours, theirs] = await Promise.all([model.unembed(hidden), reference.unembed(hidden)]);
      const token = firstDifference(ours, theirs);
      if (token >= 0) throw mismatch(verdict, `the logit of token ${token} for a hidden state`);
      return ours;
    },
    async pool(texts, options) {
      const [ours, theirs] = await Promise.all([model.pool(texts, options), reference.pool(texts, options)]);
      const text = ours.findIndex((vector, index) => firstDifference(vector, theirs[index]) >= 0);
      if (text >= 0) throw mismatch(verdict, `the vector of text ${text}`);
      return ours;
    },
    cacheUsage: () => model.cacheUsage(),
    capacity: () => model.capacity(),
    counters: () => model.counters(),
    resetCounters: () => model.resetCounters(),
    profileOperations: (enabled) => model.profileOperations(enabled),
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}
