import type { Model } from '../contract/model';
import type { Token } from '../contract/token';
import type { TokenLogprobs } from '../decoding/logprobs';
import { TokenstepError } from '../errors';
import { encodePrompt } from '../generation/prompt';
import { exp } from '../numerics/elementary';
import { checkOptionNames } from '../option-names';
import { scoreContinuations, scoreTokens, SCORING_OPTIONS, type ScoringOptions } from './score-tokens';
import { splitAtSeam } from './seam';

/** How to score a text. */
export interface ScoreOptions extends ScoringOptions {
  /**
   * Text or tokens that come before the text, and are not scored. If both are text they are tokenized together, and a
   * token that spans the two is scored. An empty context stands for the model's BOS token, or else its EOS.
   */
  context?: string | ArrayLike<Token>;
}

/** How likely a model finds a text. */
export interface Score {
  /** The text's tokens, without those of a context. */
  readonly tokens: readonly Token[];
  /** One for each token. Without a context, the first token follows nothing and so has none. */
  readonly logprobs: readonly TokenLogprobs[];
  /** Their sum. */
  readonly logprob: number;
  /** e to the power of minus their mean. */
  readonly perplexity: number;
}

/** Scores a text, or its tokens, that fits in the model's context. It holds only a few rows of logits at a time. */
export async function score(model: Model, text: string | ArrayLike<Token>, options: ScoreOptions = {}): Promise<Score> {
  checkOptionNames('score', options, { ...SCORING_OPTIONS, context: true });
  const { context, ...scoring } = options;
  if (context !== undefined) {
    const split = await splitAtSeam(model, context, [text], scoring.signal);
    const [logprobs] = await scoreContinuations(model, split, scoring);
    return summarise(split.continuations[0], logprobs);
  }

  const { tokens } = await encodePrompt(model, { prompt: text, signal: scoring.signal });
  if (tokens.length < 2)
    throw new TokenstepError('EMPTY_INPUT', 'The first token has no score: give a text of at least two, or a context.');
  const logprobs: TokenLogprobs[] = [];
  for await (const each of scoreTokens(model, tokens, scoring)) logprobs.push(each);
  return summarise(tokens, logprobs);
}

export function summarise(tokens: readonly Token[], logprobs: readonly TokenLogprobs[]): Score {
  const logprob = logprobs.reduce((sum, each) => sum + each.logprob, 0);
  return { tokens, logprobs, logprob, perplexity: exp(-logprob / logprobs.length) };
}
