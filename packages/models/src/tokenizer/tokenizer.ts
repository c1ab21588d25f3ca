import { checkTokens, decodeTokens, invalidArgument, type Token, type Tokenizer } from '@tokenstep/core';
import { isText } from '../files/settings';
import { TokenFinder } from './added-tokens';
import { createBpe } from './bpe';
import { ChatRenderer } from './chat';
import type { TokenizerDefinition } from './definition';
import { Placeholders } from './placeholders';
import { createSentencePiece } from './sentence-piece';

const NO_BYTES = new Uint8Array();

/** @param vocabSize - The model's, which may be padded with tokens that have no text. */
export function createTokenizer(definition: TokenizerDefinition, vocabSize: number): Tokenizer {
  const { path, pipeline, addedTokens, bos } = definition;
  const bpe = 'pieces' in pipeline ? createSentencePiece(pipeline) : createBpe(path, pipeline);
  const chat = new ChatRenderer(definition);
  const addedByToken = new Map(addedTokens.map((added) => [added.token, added]));
  const special = new TokenFinder(addedTokens.filter((added) => added.special));
  const ordinary = new TokenFinder(addedTokens.filter((added) => !added.special));

  const encodePlain = (text: string, isFirst: boolean): Token[] =>
    ordinary.encode(text, (between, isAtStart) => bpe.encode(between, isFirst && isAtStart));

  function withOneBos(tokens: Token[]): Token[] {
    if (bos === undefined) return tokens;
    const first = tokens.findIndex((token) => token !== bos);
    return first < 0 ? [bos] : [bos, ...tokens.slice(first)];
  }

  const tokenizer: Tokenizer = {
    hasChatTemplate: chat.hasTemplate,
    encode(text, options = {}) {
      if (!isText(text)) throw invalidArgument('text', 'a string', text);
      const tokens = options.parseSpecial ? special.encode(text, encodePlain) : encodePlain(text, true);
      return options.bos === false ? tokens : withOneBos(tokens);
    },
    encodeChat(messages, options = {}) {
      const placeholders = new Placeholders(options.parseSpecial ? undefined : special.pattern);
      const text = chat.render(messages, options, placeholders);
      return withOneBos(
        special.encode(text, (between, isFirst) => encodePlain(placeholders.restore(between), isFirst)),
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
