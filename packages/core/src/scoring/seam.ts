// Where a context ends and the scored text begins, in tokens. A token may span the place where the two texts meet.
import type { Model } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import { TokenstepError } from '../errors';
import { encodeText } from '../generation/prompt';
import { encodeFragment, sharedLength } from '../text/fragment';

export type TextOrTokens = string | ArrayLike<Token>;

/** A context and its continuations. Each has at least one token, and each continuation fits after the context. */
export interface Split {
  readonly context: readonly Token[];
  readonly continuations: readonly Token[][];
}

export async function splitAtSeam(
  model: Model,
  context: TextOrTokens,
  continuations: readonly TextOrTokens[],
  signal?: AbortSignal,
): Promise<Split> {
  const isAllText = typeof context === 'string' && continuations.every((each) => typeof each === 'string');
  const split = isAllText
    ? await encodeTogether(model, context, continuations, signal)
    : await encodeApart(model, context, continuations, signal);
  const contextTokens = split.context.length > 0 ? split.context : [startOfText(model)];

  split.continuations.forEach((tokens, index) => {
    const name = continuations.length > 1 ? `Continuation ${index}` : 'The text to score';
    // An empty text would otherwise be scored for the end of the context.
    if (tokens.length === 0 || continuations[index] === '') {
      throw new TokenstepError('EMPTY_INPUT', `${name} is empty: give some text or at least one token.`);
    }
    const length = contextTokens.length + tokens.length;
    if (length <= model.info.contextLength) return;
    throw new TokenstepError(
      'CONTEXT_OVERFLOW',
      `${name} has ${length} tokens with its context, and the model holds ${model.info.contextLength}: shorten them.`,
    );
  });
  return { context: contextTokens, continuations: split.continuations };
}

/**
 * Encodes each whole text, as the model would have seen it, and cuts them all at one place. As in lm-evaluation-harness,
 * white space at the end of the context counts as a part of the continuation, since tokens begin with their space.
 */
async function encodeTogether(
  { tokenizer, info }: Model,
  context: string,
  continuations: readonly string[],
  signal?: AbortSignal,
): Promise<Split> {
  const encode = (text: string): Promise<Token[]> => encodeText(tokenizer, text, { limit: info.contextLength }, signal);
  const contextTokens = await encode(context.trimEnd());
  const wholes: Token[][] = [];
  for (const continuation of continuations) wholes.push(await encode(context + continuation));
  // If a token spans the seam in any of them, all are cut before it, so that their scores can still be compared.
  const seam = wholes.reduce((least, whole) => Math.min(least, sharedLength(contextTokens, whole)), Infinity);
  return { context: contextTokens.slice(0, seam), continuations: wholes.map((whole) => whole.slice(seam)) };
}

/** Tokens that the caller gives are never changed, so the seam is where the caller put it. */
async function encodeApart(
  { tokenizer, info }: Model,
  context: TextOrTokens,
  continuations: readonly TextOrTokens[],
  signal?: AbortSignal,
): Promise<Split> {
  return {
    context:
      typeof context === 'string'
        ? await encodeText(tokenizer, context, { limit: info.contextLength }, signal)
        : checkTokens(context, info.vocabSize),
    continuations: continuations.map((each) =>
      typeof each === 'string' ? encodeFragment(tokenizer, each) : checkTokens(each, info.vocabSize),
    ),
  };
}

/** What stands in for an empty context. In training, a text follows one of these. */
function startOfText({ tokenizer }: Model): Token {
  const token = tokenizer.specialTokens?.bos ?? tokenizer.specialTokens?.eos;
  if (token !== undefined) return token;
  throw new TokenstepError(
    'EMPTY_INPUT',
    'No token comes before the scored text, and the model has no BOS or EOS to put there: give a longer context.',
  );
}
