// From texts to the tokens that a model pools: the prompt, the special tokens, and the limit on their number.
import type { Model } from '../contract/model';
import type { FramedText, Pooling, RetrievalInfo } from '../contract/retrieval';
import type { Token } from '../contract/token';
import { checkInteger, invalidArgument, TokenstepError } from '../errors';
import { encodeText } from '../generation/prompt';
import type { OptionNames } from '../option-names';
import { isSliceOver, nextTurn } from '../slices';

/** The options that `embed` and `rerank` share. */
export interface RetrievalOptions {
  /** Whether a text that is too long loses its end. Default: false, which rejects with `CONTEXT_OVERFLOW`. */
  truncate?: boolean;
  /** The most tokens in a text or a pair, up to `info.contextLength`. Default: what the model's files say. */
  maxTokens?: number;
  /** Whether text that spells a special token becomes that token. Default: false, which is safe for users' text. */
  parseSpecial?: boolean;
  /** The claim of these texts to rows and memory, as a sequence has one. Default: 0. */
  priority?: number;
  /** Stops the work, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Told how many tokens the texts have in all, with their prompts and special tokens, before they are evaluated. */
  onTokenCount?: (count: number) => void;
}

export const RETRIEVAL_OPTIONS: OptionNames<RetrievalOptions> = {
  truncate: true,
  maxTokens: true,
  parseSpecial: true,
  priority: true,
  signal: true,
  onTokenCount: true,
};

/** What the model's files say, or the plainest settings if they say nothing. */
export function retrievalInfo({ info }: Model): RetrievalInfo {
  if (info.retrieval?.refusal) throw new TokenstepError('UNSUPPORTED_MODEL', info.retrieval.refusal);
  return info.retrieval ?? { normalize: true, prompts: {}, maxTokens: info.contextLength, lowercase: false };
}

export function checkFlag(name: string, value: unknown): void {
  if (value !== undefined && typeof value !== 'boolean') throw invalidArgument(name, 'true or false', value);
}

/** A copy of an array of strings. */
export function checkStrings(name: string, texts: readonly string[]): string[] {
  const given: unknown = texts;
  if (!Array.isArray(given)) throw invalidArgument(name, "an array of strings, such as ['one text']", given);
  return Array.from(given, (text: unknown, index) => {
    if (typeof text === 'string') return text;
    throw invalidArgument(`${name}[${index}]`, 'a string', text);
  });
}

/** Tokenizes the texts of one call, and makes each fit. */
export class Framer {
  private readonly maxTokens: number;
  private readonly lowercase: boolean;

  constructor(
    private readonly model: Model,
    private readonly options: RetrievalOptions,
  ) {
    const { contextLength } = model.info;
    const { maxTokens, lowercase } = retrievalInfo(model);
    checkFlag('truncate', options.truncate);
    checkFlag('parseSpecial', options.parseSpecial);
    if (options.maxTokens !== undefined) checkInteger('maxTokens', options.maxTokens, 1, contextLength);
    this.maxTokens = options.maxTokens ?? Math.min(maxTokens, contextLength);
    this.lowercase = lowercase;
  }

  /** The tokens of a text alone. Many short texts add up to long work, so it lets the event loop have its turns. */
  async encode(text: string, parseSpecial = this.options.parseSpecial): Promise<Token[]> {
    const { signal } = this.options;
    if (isSliceOver()) await nextTurn();
    signal?.throwIfAborted();
    const spelled = this.lowercase ? text.toLowerCase() : text;
    return encodeText(this.model.tokenizer, spelled, { bos: false, parseSpecial }, signal);
  }

  /** @param subject - What an error calls the text or the pair. */
  fit(subject: string, first: readonly Token[], second?: readonly Token[]): FramedText {
    const { maxTokens } = this;
    const framed = this.frame(first, second);
    const { length } = framed.tokens;
    if (length <= maxTokens) return framed;

    const room = maxTokens - (length - first.length - (second?.length ?? 0));
    if (room < 0) throw invalidArgument('maxTokens', `at least ${maxTokens - room}, for the special tokens`, maxTokens);
    if (!this.options.truncate) {
      const problem = `${subject} has ${length} tokens and the limit is ${maxTokens}`;
      throw new TokenstepError('CONTEXT_OVERFLOW', `${problem}: split it, or pass truncate: true to drop its end.`);
    }
    if (!second) return this.frame(first.slice(0, room));
    // As in transformers, the longer text gives way first, and keeps the odd token if both must.
    const keptOfShorter = Math.min(first.length, second.length, Math.floor(room / 2));
    const keptOfFirst = first.length > second.length ? room - keptOfShorter : keptOfShorter;
    return this.frame(first.slice(0, keptOfFirst), second.slice(0, room - keptOfFirst));
  }

  /** Gives each text's vector, as the model pools it. */
  pool(texts: readonly FramedText[], pooling: Pooling): Promise<Float32Array[]> {
    const { priority, signal, onTokenCount } = this.options;
    onTokenCount?.(texts.reduce((count, { tokens }) => count + tokens.length, 0));
    return this.model.pool(texts, { pooling, priority, signal });
  }

  private frame(first: readonly Token[], second?: readonly Token[]): FramedText {
    return this.model.tokenizer.frame?.(first, second) ?? { tokens: [...first, ...(second ?? [])] };
  }
}
