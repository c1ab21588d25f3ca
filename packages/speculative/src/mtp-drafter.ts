import { TokenstepError, type Drafter, type DraftSetup } from '@tokenstep/core';
import { checkInteger, checkNumber, checkOptionNames } from '@tokenstep/core/authoring';
import { guess } from './guess';

/** How far a prediction head guesses. */
export interface MtpDrafterOptions {
  /** The most tokens in a draft. Each takes one row of the head. Default: 3. */
  depth?: number;
  /** A draft ends before a token to which the head gives less probability than this. Default: 0. */
  minProbability?: number;
}

/**
 * Guesses with the model's own multi-token prediction head, which `load` must have been asked for with `mtp: true`. It
 * uses the generation's sampler, and so its noise.
 */
export function mtpDrafter(options: MtpDrafterOptions = {}): Drafter {
  checkOptionNames('mtpDrafter', options, { depth: true, minProbability: true });
  const { depth = 3, minProbability = 0 } = options;
  checkInteger('depth', depth, 1);
  checkNumber('minProbability', minProbability, 0, 1);
  const drafter: Drafter<DraftSetup> = {
    name: 'mtp',
    check(model) {
      using sequence = model.createSequence();
      if (!sequence.forkHead) throw noHead();
    },
    start: (setup) => setup,
    async draft(request, setup) {
      if (!setup.forkHead) throw noHead();
      using sequence = setup.forkHead();
      const guesser = {
        model: setup.model,
        sequence,
        tokens: request.history.slice(sequence.tokens.length),
        minProbability,
      };
      return await guess(guesser, { ...request, maxTokens: Math.min(depth, request.maxTokens) }, setup);
    },
  };
  return drafter;
}

function noHead(): TokenstepError {
  return new TokenstepError(
    'UNSUPPORTED_MODEL',
    'No multi-token prediction head is loaded: load a model that has one with mtp: true, or use another drafter.',
  );
}
