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
