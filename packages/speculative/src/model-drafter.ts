import { checkNumber, createDecoder, log } from '@tokenstep/core';
import type { Decoder, Drafter, DraftRequest, Model, Sequence, Token } from '@tokenstep/core';
import { checkVocabularies } from './vocabulary';

/** When a model drafter stops guessing. */
export interface ModelDrafterOptions {
  /** A draft ends before a token to which the small model gives less probability than this. Default: 0. */
  minProbability?: number;
}

interface ModelRun {
  readonly sequence: Sequence;
  readonly decoder: Decoder<unknown>;
  readonly large: Model;
}

/**
 * Guesses with a smaller model of the same vocabulary. It uses the generation's own sampler, and so its noise: where
 * the two models roughly agree, they draw the same token. It stops guessing when the text outgrows its context.
 */
export function modelDrafter(small: Model, { minProbability = 0 }: ModelDrafterOptions = {}): Drafter {
  checkNumber('minProbability', minProbability, 0, 1);
  const checked = new WeakSet<Model>();
  const drafter: Drafter<ModelRun> = {
    check(large) {
      if (!checked.has(large)) checkVocabularies(small, large);
      checked.add(large);
    },
    start({ model, sampler, sequence: options }) {
      const sequence = small.createSequence(options);
      const decoder = createDecoder(small, sequence, { sampler, logprobs: minProbability > 0 ? 0 : undefined });
      return { sequence, decoder, large: model };
    },
    async draft(request, run) {
      const { history, maxTokens, signal } = request;
      let { context } = request;
      const guess: Token[] = [];
      const room = Math.min(maxTokens, small.info.contextLength + 1 - history.length);
      for (
        let tokens = rewindTo(request, run.sequence, small.info.vocabSize);
        guess.length < room;
        tokens = guess.slice(-1)
      ) {
        const [{ token, state, logprobs }] = await run.decoder.step(tokens, { maxTokens: 1, context, signal });
        if (token >= run.large.info.vocabSize || (logprobs && logprobs.logprob < log(minProbability))) break;
        guess.push(token);
        if (context.stopTokens?.includes(token)) break;
        context = { ...context, state };
      }
      return guess;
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
