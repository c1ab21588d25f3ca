import type { Token } from '@tokenstep/core';
import { checkInteger, checkNumber, checkTokens, invalidArgument } from '@tokenstep/core/authoring';
import { filter, type Processor } from '../processor';

/** Adds a number to the logits of some tokens. -Infinity masks one. */
export function logitBias(biases: Readonly<Record<Token, number>> | ReadonlyMap<Token, number>): Processor {
  const entries =
    Symbol.iterator in biases ? [...biases] : Object.entries(biases).map(([token, bias]) => [Number(token), bias]);
  for (const [token, bias] of entries) {
    checkInteger('A token in logitBias', token, 0);
    if (bias !== -Infinity) checkNumber(`logitBias[${token}]`, bias, -1e30, 1e30);
  }
  const highest = entries.reduce((most, [token]) => Math.max(most, token), 0);
  const [tokens, amounts] = [entries.map(([token]) => token), entries.map(([, bias]) => bias)];
  return (logits) => {
    checkTokens([highest], logits.length);
    for (let index = 0; index < tokens.length; index++) logits[tokens[index]] += amounts[index];
  };
}

/** Masks every token but these. */
export function allowedTokens(tokens: Iterable<Token>): Processor {
  const allowed = [...new Set(tokens)].sort((a, b) => a - b);
  if (allowed.length === 0) throw invalidArgument('allowedTokens.length', 'at least 1', 0);
  for (const token of allowed) checkInteger('A token in allowedTokens', token, 0);
  return filter({
    needsRow: true,
    apply(candidates) {
      const row = candidates.toRow();
      checkTokens(allowed.slice(-1), row.length);
      candidates.keptTokens.set(allowed);
      allowed.forEach((token, index) => (candidates.keptLogits[index] = row[token]));
      candidates.narrow(allowed.length);
    },
  });
}

/**
 * Masks the stop tokens until `count` tokens have been generated.
 *
 * @param stopTokens - Default: those in the sampler's context, where the ready-made loop puts them.
 */
export function minTokens(count: number, stopTokens?: readonly Token[]): Processor {
  checkInteger('minTokens', count, 0);
  return (logits, history, context = {}) => {
    const { promptLength, droppedTokens = 0 } = context;
    const stops = stopTokens ?? context.stopTokens;
    if (promptLength === undefined)
      throw invalidArgument('context.promptLength', 'given when minTokens is used', undefined);
    if (stops === undefined) throw invalidArgument('context.stopTokens', 'given when minTokens is used', undefined);
    if (history.length - promptLength + droppedTokens < count) for (const token of stops) logits[token] = -Infinity;
  };
}
