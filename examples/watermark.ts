// A watermark and its detector. A secret key and the token before split the vocabulary into green and red tokens, and the
// sampler favours the green ones. The detector counts them, for which it needs the key and the tokenizer but no weights.
import { createHmac } from 'node:crypto';
import { generate, type Token, type Tokenizer } from '@tokenstep/core';
import { createSampler, type Processor } from '@tokenstep/sampler';
import { load } from './load';

const GREEN_SHARE = 0.25;
/** What is added to the logit of a green token. */
const BIAS = 3;

/** Tells which tokens are green after `previous`. */
function greenList(key: string, previous: Token): (token: Token) => boolean {
  const seed = createHmac('sha256', key).update(String(previous)).digest().readInt32LE();
  // This runs for every token of the vocabulary, so it only mixes the bits of the keyed hash.
  return (token) => {
    const mixed = Math.imul(seed ^ token, 0x9e3779b1);
    return Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >>> 0 < GREEN_SHARE * 2 ** 32;
  };
}

function watermark(key: string): Processor {
  return (logits, history) => {
    const isGreen = greenList(key, history[history.length - 1]);
    for (let token = 0; token < logits.length; token++) if (isGreen(token)) logits[token] += BIAS;
  };
}

/** By how many standard deviations a text has more green tokens than chance gives. Above 4, it is watermarked. */
function detect(tokenizer: Tokenizer, key: string, text: string): number {
  const tokens = tokenizer.encode(text, { bos: false });
  // A pair of tokens that is repeated is no new evidence, so each counts once.
  const pairs = new Map<string, boolean>();
  for (let index = 1; index < tokens.length; index++) {
    const [previous, token] = [tokens[index - 1], tokens[index]];
    pairs.set(`${previous} ${token}`, greenList(key, previous)(token));
  }
  const green = [...pairs.values()].filter(Boolean).length;
  return (green - GREEN_SHARE * pairs.size) / Math.sqrt(pairs.size * GREEN_SHARE * (1 - GREEN_SHARE));
}

await using model = await load();

async function story(processors: Processor[]): Promise<string> {
  const sampler = createSampler({ processors, temperature: 0.9, topK: 40, seed: 1 });
  return (await generate(model, { prompt: 'Once upon a time', sampler, minTokens: 64, maxTokens: 64 })).text;
}

const [marked, plain] = await Promise.all([story([watermark('secret')]), story([])]);
console.log(detect(model.tokenizer, 'secret', marked).toFixed(1), 'watermarked', JSON.stringify(marked));
console.log(detect(model.tokenizer, 'secret', plain).toFixed(1), 'plain', JSON.stringify(plain));
console.log(detect(model.tokenizer, 'guess', marked).toFixed(1), 'watermarked, but read with another key');
