import { checkNumber, checkOptionNames } from '@tokenstep/core/authoring';
import type { Drafter, DraftRequest, DraftSetup, Model, Sequence, Token } from '@tokenstep/core';
import { guess } from './guess';
import { checkVocabularies } from './vocabulary';

/** When a model drafter stops guessing. */
export interface ModelDrafterOptions {
  /** A draft ends before a token to which the small model gives less probability than this. Default: 0. */
  minProbability?: number;
}

interface ModelRun {
  readonly sequence: Sequence;
  readonly setup: DraftSetup;
}

/**
 * Guesses with a smaller model of the same vocabulary. It uses the generation's own sampler, and so its noise: where
 * the two models roughly agree, they draw the same token. It stops guessing when the text outgrows its context.
 */
export function modelDrafter(small: Model, options: ModelDrafterOptions = {}): Drafter {
  checkOptionNames('modelDrafter', options, { minProbability: true });
  const { minProbability = 0 } = options;
  checkNumber('minProbability', minProbability, 0, 1);
  const checked = new WeakSet<Model>();
  const drafter: Drafter<ModelRun> = {
    name: 'model',
    check(large) {
      if (!checked.has(large)) checkVocabularies(small, large);
      checked.add(large);
    },
    start: (setup) => ({ setup, sequence: small.createSequence(setup.sequence) }),
    draft(request, { setup, sequence }) {
      const tokens = rewindTo(request, sequence, small.info.vocabSize);
      return guess({ model: small, sequence, tokens, minProbability }, request, setup);
    },
    dispose: ({ sequence }) => sequence.dispose(),
  };
  return drafter;
}

/** Drops the guesses that were wrong, and gives the tokens that the sequence lacks, at least one. */
function rewindTo({ history, unchanged }: DraftRequest, sequence: Sequence, vocabSize: number): Token[] {
  const { tokens } = sequence;
  let shared = Math.min(unchanged, tokens.length, history.length - 1);
  while (shared < Math.min(tokens.length, history.length - 1) && tokens[shared] === history[shared]) shared++;
  sequence.rewind(shared);
  // The large model may have chosen a padding token that the small one lacks. Any token will do in its place.
  return history.slice(shared).map((token) => (token < vocabSize ? token : 0));
}
