import { TokenstepError, type Drafter, type DraftHeadInfo, type DraftSetup } from '@tokenstep/core';
import { checkInteger, checkNumber, checkOptionNames } from '@tokenstep/core/authoring';
import { guess } from './guess';
import { guessBlock } from './guess-block';

/** How far a prediction head guesses. */
export interface MtpDrafterOptions {
  /** The most tokens in a draft. Each takes one row of the head. Default: 3, or 7 for EAGLE-3, or DFlash's block. */
  depth?: number;
  /** A draft ends before a token to which the head gives less probability than this. Default: 0. */
  minProbability?: number;
}

/**
 * Guesses with the model's prediction head: its own, if it was loaded with `mtp: true`, or else its `draftHead`. It
 * uses the generation's sampler, and so its noise.
 */
export function mtpDrafter(options: MtpDrafterOptions = {}): Drafter {
  checkOptionNames('mtpDrafter', options, { depth: true, minProbability: true });
  const { depth, minProbability = 0 } = options;
  if (depth !== undefined) checkInteger('depth', depth, 1);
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
      const { draftHead } = setup.model.info;
      const maxTokens = Math.min(request.maxTokens, depthFor(draftHead, depth));
      if (maxTokens === 0) return [];
      using sequence = setup.forkHead();
      const guesser = {
        model: setup.model,
        sequence,
        tokens: request.history.slice(sequence.tokens.length),
        minProbability,
      };
      if (draftHead?.block)
        return await guessBlock(guesser, { ...request, maxTokens }, setup, draftHead.block.maskToken);
      return await guess(guesser, { ...request, maxTokens }, setup);
    },
  };
  return drafter;
}

function depthFor(head: DraftHeadInfo | undefined, given: number | undefined): number {
  if (head?.block) return Math.min(given ?? Infinity, head.block.size - 1);
  return given ?? (head ? 7 : 3);
}

function noHead(): TokenstepError {
  return new TokenstepError(
    'UNSUPPORTED_MODEL',
    'No multi-token prediction head is loaded: load a model that has one with mtp: true, give a draftHead, or use another drafter.',
  );
}
