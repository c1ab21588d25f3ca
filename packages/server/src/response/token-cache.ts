import { isUtf8 } from 'node:buffer';
import type { Token, Tokenizer } from '@tokenstep/core';

/** Remembers what `describe` gives for each token, since log-probabilities name the same ones over and over. */
export function cachedByToken<Value>(
  describe: (tokenizer: Tokenizer, token: Token) => Value,
): (tokenizer: Tokenizer, token: Token) => Value {
  const caches = new WeakMap<Tokenizer, Map<Token, Value>>();
  return (tokenizer, token) => {
    let cache = caches.get(tokenizer);
    if (!cache) caches.set(tokenizer, (cache = new Map<Token, Value>()));
    if (!cache.has(token)) cache.set(token, describe(tokenizer, token));
    return cache.get(token) as Value;
  };
}

export const tokenText = cachedByToken((tokenizer, token): string => tokenizer.decode([token]));

/** Part of a character is written as OpenAI writes it, so that two such tokens are two keys. */
export const spell = cachedByToken((tokenizer, token): string => {
  const bytes = tokenizer.tokenBytes(token);
  if (isUtf8(bytes)) return tokenizer.decode([token]);
  return `bytes:${Array.from(bytes, (byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join('')}`;
});
