import { TokenstepError, type Token, type Tokenizer } from '@tokenstep/core';
import { adaptChat, checkInteger, checkTokens, decodeTokens, invalidArgument } from '@tokenstep/core/authoring';
import { isText } from '../files/settings';
import { checkAddedTokens, TokenFinder } from './added-tokens';
import { createBpe, type Bpe } from './bpe';
import { ChatRenderer } from './chat';
import { withDeadline } from './deadline';
import type { TokenizerDefinition } from './definition';
import { fewestTokens } from './fewest-tokens';
import { Placeholders } from './placeholders';
import { createSentencePiece } from './sentence-piece';

type Encoder = Bpe['encode'];

const NO_BYTES = new Uint8Array();

/** @param vocabSize - The model's, which may be padded with tokens that have no text. */
export function createTokenizer(definition: TokenizerDefinition, vocabSize: number): Tokenizer {
  const { path, pipeline, addedTokens, bos } = definition;
  checkAddedTokens(path, addedTokens);
  const bpe = 'pieces' in pipeline ? createSentencePiece(pipeline) : createBpe(path, pipeline);
  const chat = new ChatRenderer(definition, (conversation, options) => adaptChat(tokenizer, conversation, options));
  const addedByToken = new Map(addedTokens.map((added) => [added.token, added]));
  const special = new TokenFinder(addedTokens.filter((added) => added.special));
  const ordinary = new TokenFinder(addedTokens.filter((added) => !added.special));

  let fewest: ReturnType<typeof fewestTokens> | undefined;

  /** An encoder for the stretches of one text, which gives up as soon as they are sure to pass `limit`. */
  function limited(limit: number): Encoder {
    let room = limit;
    return (text, isFirst) => {
      const spelled = bpe.spell(text, isFirst);
      const least = spelled === undefined ? 0 : (fewest ??= fewestTokens(bpe, vocabSize))(spelled, room);
      if (least > room) {
        throw new TokenstepError(
          'CONTEXT_OVERFLOW',
          `The prompt has more than ${limit} tokens, which is all that the context holds: shorten it.`,
        );
      }
      const tokens = bpe.encode(text, isFirst);
      room -= tokens.length;
      return tokens;
    };
  }

  /** Runs `encode` over a whole text, with an encoder for what lies between its special tokens. */
  function encodeWhole(text: string, limit: number | undefined, encode: (plain: Encoder) => Token[]): Token[] {
    if (limit !== undefined && limit !== Infinity) checkInteger('limit', limit, 0);
    // A text that is not much too long costs little, and its exact count is worth more.
    const encoder = limit !== undefined && text.length > 4 * limit + 10_000 ? limited(limit) : bpe.encode;
    const plain: Encoder = (stretch, isFirst) =>
      ordinary.encode(stretch, (between, isAtStart) => encoder(between, isFirst && isAtStart));
    return bpe.needsDeadline ? withDeadline(path, text, () => encode(plain)) : encode(plain);
  }

  function withOneBos(tokens: Token[]): Token[] {
    if (bos === undefined) return tokens;
    const first = tokens.findIndex((token) => token !== bos);
    return first < 0 ? [bos] : [bos, ...tokens.slice(first)];
  }

  const tokenizer: Tokenizer = {
    hasChatTemplate: chat.hasTemplate,
    encode(text, options = {}) {
      if (!isText(text)) throw invalidArgument('text', 'a string', text);
      const tokens = encodeWhole(text, options.limit, (plain) =>
        options.parseSpecial ? special.encode(text, plain) : plain(text, true),
      );
      return options.bos === false ? tokens : withOneBos(tokens);
    },
    encodeChat(messages, options = {}) {
      const placeholders = new Placeholders(options.parseSpecial ? undefined : special.pattern);
      const text = chat.render(messages, options, placeholders);
      return withOneBos(
        encodeWhole(text, options.limit, (plain) =>
          special.encode(text, (between, isFirst) => plain(placeholders.restore(between), isFirst)),
        ),
      );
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
