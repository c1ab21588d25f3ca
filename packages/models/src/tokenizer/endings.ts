// GGUF has room for few stop tokens, so llama.cpp's files rely on the others being known by their spelling.
import type { Token } from '@tokenstep/core';

// prettier-ignore
const ENDINGS = new Set([
  '<|endoftext|>', '<|end_of_text|>', '<|im_end|>', '<|ifm|im_end|>', '<|eot_id|>', '<|eom_id|>', '<|eot|>', '<|end|>',
  '<|return|>', '<|call|>', '<|calls|>', '<|flush|>', '<end_of_turn>', '<end_of_utterance>', '<turn|>',
  '<|tool_response>', '<eos>', '</s>', '<EOT>', '_<EOT>', '[EOT]', '[EOS]', '[e~[', '<｜end▁of▁sentence｜>',
]);

/** Where a vocabulary has all the tokens of a list, the first of them is not an ending after all. */
const EXCEPTIONS = [
  // In gpt-oss and Solar it ends one message of a turn, such as the thinking.
  ['<|end|>', '<|return|>', '<|call|>'],
  ['<|end|>', '<|calls|>', '<|flush|>'],
  // In these it is the end of an HTML element.
  ['</s>', '<|tool_response>'],
  ['</s>', '<|plamo:eos|>'],
  ['</s>', '<rfl:parameter name="'],
];

const CLUES = new Set([...ENDINGS, ...EXCEPTIONS.flat()]);

/** The tokens that end a turn by their spelling, whatever their type, and those that only look as if they did. */
export function findEndings(texts: readonly string[]): { endings: Token[]; lookAlikes: Token[] } {
  const found = new Map<string, Token>();
  texts.forEach((text, token) => CLUES.has(text) && found.set(text, token));
  const excepted = EXCEPTIONS.filter((list) => list.every((text) => found.has(text))).map(([text]) => text);
  const tokensOf = (isWanted: (text: string) => boolean): Token[] =>
    [...found].filter(([text]) => isWanted(text)).map(([, token]) => token);
  return {
    endings: tokensOf((text) => ENDINGS.has(text) && !excepted.includes(text)),
    lookAlikes: tokensOf((text) => excepted.includes(text)),
  };
}
