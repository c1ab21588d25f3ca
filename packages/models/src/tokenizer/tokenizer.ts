import { TokenstepError } from '@tokenstep/core';
import type { ChatOptions, EncodeOptions, Message, Token, Tokenizer } from '@tokenstep/core';
import { adaptChat, checkInteger, checkOptionNames, checkTokens, decodeTokens } from '@tokenstep/core/authoring';
import { invalidArgument, runAtOnce, runInSlices, type OptionNames, type Work } from '@tokenstep/core/authoring';
import { isText } from '../files/settings';
import { checkAddedTokens, TokenFinder, type Stretch } from './added-tokens';
import { createBpe } from './bpe';
import { ChatRenderer } from './chat';
import { withDeadline } from './deadline';
import type { TokenizerDefinition } from './definition';
import { fewestTokens, type LowerBound } from './fewest-tokens';
import { frame, robertaFraming, type Framing } from './framing';
import { Placeholders } from './placeholders';
import { createSentencePiece } from './sentence-piece';
import { withinVocabulary } from './special-tokens';
import { createWordTokenizer } from './word-tokenizer';

/** A text to encode. */
interface Source extends Pick<EncodeOptions, 'parseSpecial' | 'limit'> {
  readonly text: string;
  /** What was hidden in it from the search for special tokens. */
  readonly placeholders?: Placeholders;
}

const ENCODE_OPTIONS: OptionNames<EncodeOptions> = { bos: true, parseSpecial: true, limit: true };
const CHAT_OPTIONS: OptionNames<ChatOptions> = {
  tools: true,
  adapt: true,
  toolFormat: true,
  variables: true,
  addGenerationPrompt: true,
  continueLastMessage: true,
  date: true,
  parseSpecial: true,
  limit: true,
};

const NO_BYTES = new Uint8Array();

/** @param vocabSize - The model's, which may be padded with tokens that have no text. */
export function createTokenizer(definition: TokenizerDefinition, vocabSize: number): Tokenizer {
  const { path, pipeline, mistyped = [], bos } = definition;
  const addedByToken = new Map(definition.addedTokens.map((added) => [added.token, added]));
  for (const added of mistyped) addedByToken.set(added.token, { ...addedByToken.get(added.token), ...added });
  const addedTokens = [...addedByToken.values()];
  checkAddedTokens(path, addedTokens);
  const bpe =
    'pieces' in pipeline
      ? createSentencePiece(pipeline)
      : (createWordTokenizer(definition, pipeline) ?? createBpe(path, pipeline));
  const chat = new ChatRenderer(definition, (conversation, options) => adaptChat(tokenizer, conversation, options));
  const special = new TokenFinder(addedTokens.filter((added) => added.special));
  const ordinary = new TokenFinder(addedTokens.filter((added) => !added.special));

  let lowerBound: LowerBound | undefined;
  let framing: Framing | undefined;

  /** Throws if a stretch is sure to have more tokens than `room`. */
  function* checkFits(stretch: Stretch, room: number, limit: number): Work {
    const spelled = bpe.spell(stretch);
    let least = 0;
    if (spelled !== undefined) {
      lowerBound ??= yield* fewestTokens(bpe, vocabSize);
      least = yield* lowerBound(spelled, room);
    }
    if (least <= room) return;
    throw new TokenstepError(
      'CONTEXT_OVERFLOW',
      `The prompt has more than ${limit} tokens, which is all that the context holds: shorten it.`,
    );
  }

  function* tokensOf({ text, parseSpecial, limit = Infinity, placeholders }: Source): Work<Token[]> {
    if (limit !== Infinity) checkInteger('limit', limit, 0);
    // A text that is not much too long costs little, and its exact count is worth more.
    const isFarTooLong = text.length > 4 * limit + 10_000;
    const tokens: Token[] = [];
    const whole = { text, isFirst: true };
    for (const outer of parseSpecial ? special.parts(whole) : [whole]) {
      const isToken = typeof outer === 'number';
      const parts = isToken
        ? [outer]
        : ordinary.parts({ ...outer, text: placeholders?.restore(outer.text) ?? outer.text });
      for (const part of parts) {
        yield;
        if (typeof part === 'number') {
          tokens.push(part);
          continue;
        }
        if (isFarTooLong) yield* checkFits(part, limit - tokens.length, limit);
        yield* bpe.encode(part, tokens);
      }
    }
    return tokens;
  }

  function encodeAtOnce(source: Source): Token[] {
    const encode = (): Token[] => runAtOnce(tokensOf(source));
    return bpe.needsDeadline ? withDeadline(path, source.text, encode) : encode();
  }

  /** A deadline cannot span several slices. */
  async function encodeInSlices(source: Source, signal?: AbortSignal): Promise<Token[]> {
    return bpe.needsDeadline ? encodeAtOnce(source) : runInSlices(tokensOf(source), signal);
  }

  function textSource(text: string, options: EncodeOptions): Source {
    if (!isText(text)) throw invalidArgument('text', 'a string', text);
    checkOptionNames('encode', options, ENCODE_OPTIONS);
    return { ...options, text };
  }

  /** As in `transformers`, a chat begins with BOS only if its template writes one. */
  function chatSource(messages: readonly Message[], options: ChatOptions): Source {
    checkOptionNames('encodeChat', options, CHAT_OPTIONS);
    const placeholders = new Placeholders(options.parseSpecial ? undefined : special.pattern);
    return {
      text: chat.render(messages, options, placeholders),
      parseSpecial: true,
      limit: options.limit,
      placeholders,
    };
  }

  function withBos(tokens: Token[], { bos: isWanted = true }: EncodeOptions): Token[] {
    if (bos === undefined || !isWanted) return tokens;
    const first = tokens.findIndex((token) => token !== bos);
    return first < 0 ? [bos] : [bos].concat(tokens.slice(first));
  }

  const tokenizer: Tokenizer = {
    hasChatTemplate: chat.hasTemplate,
    specialTokens: withinVocabulary(definition.specialTokens ?? {}, vocabSize),
    encode: (text, options = {}) => withBos(encodeAtOnce(textSource(text, options)), options),
    encodeAsync: async (text, options = {}, signal) =>
      withBos(await encodeInSlices(textSource(text, options), signal), options),
    encodeChat: (messages, options = {}) => encodeAtOnce(chatSource(messages, options)),
    encodeChatAsync: async (messages, options = {}, signal) => encodeInSlices(chatSource(messages, options), signal),
    frame(first, second) {
      framing ??= definition.framing?.() ?? robertaFraming(bos);
      return frame(framing, checkTokens(first, vocabSize), second && checkTokens(second, vocabSize));
    },
    decode: (tokens, options) => decodeTokens(tokenizer, checkTokens(tokens, vocabSize), options),
    tokenBytes(token, options) {
      checkTokens([token], vocabSize);
      const added = addedByToken.get(token);
      return added?.special && options?.skipSpecial ? NO_BYTES : bpe.bytesOf(token, added?.text);
    },
  };
  return tokenizer;
}
