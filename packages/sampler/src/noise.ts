// The mapping from a seed to tokens is a public promise: test/noise.test.ts pins it. The CUDA backend's draw.h has
// the same noise, for its guesses.
import { log, type SampleContext, type Token } from '@tokenstep/core';
import { NOISE_TOKENS } from '@tokenstep/core/authoring';
import type { Candidates } from './candidates';

const TWO_TO_32 = 4294967296;

/** The 64 bits from which all the noise at one position follows. */
export interface NoiseKey {
  readonly low: number;
  readonly high: number;
}

/** MurmurHash3's finaliser: a permutation of 32 bits in which each input bit reaches every output bit. */
function scramble(bits: number): number {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Each word is added to one half of the state, and three Feistel rounds then mix the halves. */
export function noiseKey(history: readonly Token[], { seed = 0, completion = 0 }: SampleContext<unknown>): NoiseKey {
  let [low, high] = [0x243f6a88, 0x13198a2e];
  for (const word of [
    seed % TWO_TO_32,
    Math.floor(seed / TWO_TO_32),
    completion,
    history.length,
    ...history.slice(-NOISE_TOKENS),
  ]) {
    low ^= word;
    high ^= scramble(low + 0x1e3779b9);
    low ^= scramble(high + 0x3c6ef372);
    high ^= scramble(low + 0x5aa66d2b);
  }
  return { low, high };
}

/** The 32 random bits of one candidate. Only their high bits matter much, so the last step mixes upwards alone. */
function noiseBits(low: number, high: number, token: number): number {
  let bits = Math.imul(token ^ low, 0x9e3779b1);
  bits = Math.imul(((bits ^ (bits >>> 15)) + high) | 0, 0x85ebca6b);
  return Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
}

/** A number between 0 and 1, neither included. A negative `token` gives one that no candidate shares. */
export function uniform({ low, high }: NoiseKey, token: number): number {
  return ((noiseBits(low, high, token) >>> 0) + 0.5) / TWO_TO_32;
}

/**
 * Gumbel-max: the candidate with the highest logit plus noise, where the noise is -log(-log(1 - u)). That is less than
 * -log(u), which the leading zeros of u's bits bound, so only the few candidates that could win need any logarithm.
 */
export function draw(candidates: Candidates, key: NoiseKey): Token {
  const { tokens, count, scale } = candidates;
  let [winner, best] = [-1, -Infinity];
  for (let index = 0; (index = skipLosers(candidates, key, index, best)) < count; index++) {
    const token = tokens[index];
    const score = candidates.finiteAt(index) * scale - log(-log(1 - uniform(key, token)));
    if (score > best || (score === best && token < winner)) [winner, best] = [token, score];
  }
  if (winner < 0) candidates.peak(); // throws, since every logit is masked
  return winner;
}

/** The first index from `index` that could beat `best` or is NaN. The loop has no calls, so it stays in registers. */
function skipLosers({ tokens, logits, count, scale }: Candidates, key: NoiseKey, index: number, best: number): number {
  const low = key.low | 0;
  const high = key.high | 0;
  const factor = scale / 0.6932;
  const bar = best / 0.6932 - 1;
  while (index < count && logits[index] * factor + Math.clz32(noiseBits(low, high, tokens[index])) <= bar) index++;
  return index;
}
