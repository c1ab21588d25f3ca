import type { Model } from '../contract/model';
import type { SequenceOptions } from '../contract/scheduling';
import type { Token } from '../contract/token';
import { createDecoder } from '../decoding/decoder';
import type { TokenLogprobs } from '../decoding/logprobs';
import { TokenstepError } from '../errors';
import { exp } from '../numerics/elementary';
import { checkOptionNames } from '../option-names';
import { SEQUENCE_OPTIONS } from '../runtime/settings';
import { REPLAY_ROWS } from './resumption';
import { encodePrompt } from './prompt';

/** How to score a text. */
export interface ScoreOptions extends SequenceOptions {
  /** How many of the best alternatives to list for each token. Default: 0. */
  logprobs?: number;
  /** Stops the scoring, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** How likely a model finds a text. */
export interface Score {
  /** The text's tokens. */
  readonly tokens: readonly Token[];
  /** One for each token but the first, which follows nothing. */
  readonly logprobs: readonly TokenLogprobs[];
  /** Their sum. */
  readonly logprob: number;
  /** e to the power of minus their mean. */
  readonly perplexity: number;
}

/** Scores a text, or its tokens, that fits in the context. It holds only a few rows of logits at a time. */
export async function score(model: Model, text: string | ArrayLike<Token>, options: ScoreOptions = {}): Promise<Score> {
  checkOptionNames('score', options, { ...SEQUENCE_OPTIONS, logprobs: true, signal: true });
  const { tokens } = await encodePrompt(model, { prompt: text, signal: options.signal });
  if (tokens.length < 2)
    throw new TokenstepError('EMPTY_INPUT', 'The first token has no score: give a text of at least two.');
  const logprobs: TokenLogprobs[] = [];
  for await (const each of scoreTokens(model, tokens, options)) logprobs.push(each);
  const logprob = logprobs.reduce((sum, each) => sum + each.logprob, 0);
  return { tokens, logprobs, logprob, perplexity: exp(-logprob / logprobs.length) };
}

/** The log-probabilities of each token but the first, as they are computed. */
export async function* scoreTokens(
  model: Model,
  tokens: readonly Token[],
  { logprobs = 0, signal, ...scheduling }: ScoreOptions = {},
): AsyncGenerator<TokenLogprobs, void> {
  const sequence = model.createSequence(scheduling);
  try {
    const decoder = createDecoder(model, sequence, { logprobs });
    for (let next = 1; next < tokens.length;) {
      const forced = tokens.slice(next, next + REPLAY_ROWS);
      for (const choice of await decoder.step([tokens[next - 1]], { forced, signal })) {
        next++;
        yield choice.logprobs as TokenLogprobs;
      }
    }
  } finally {
    sequence.dispose();
  }
}
