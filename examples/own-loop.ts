// A hand-written loop with sampling, speculation and a stop string. It prints its text, and then that of `stream`.
import { createStopMatcher, createTextStream, stream, type Token } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { acceptDraft } from '@tokenstep/speculative';
import { load } from './load';

await using model = await load();
const prompt = model.tokenizer.encode('Once upon a time, in a small town by the sea,');
const sampler = createSampler({ temperature: 0.8, topK: 40, topP: 0.95, seed: 7 });
const [maxTokens, stop] = [48, ['\n\n']];

/** Any guess at all will do. This one is what followed the same token the last time. */
function guess(history: readonly Token[], token: Token): Token[] {
  const before = history.lastIndexOf(token);
  return before < 0 ? [] : history.slice(before + 1, before + 4);
}

async function* ownTokens(): AsyncGenerator<Token> {
  using sequence = model.createSequence();
  await sequence.step(prompt.slice(0, -1), { logits: 'none' });
  sequence.commit();
  const choose = (row: number): Token => sampler.sample(sequence.logits(row), sequence.tokens);

  for (let token = prompt[prompt.length - 1]; ;) {
    const draft = guess(sequence.tokens, token);
    await sequence.step([token, ...draft], { logits: 'all' });
    for (token of acceptDraft(sequence, draft, choose)) yield token;
  }
}

const decoder = createTextStream(model.tokenizer, { skipSpecial: true });
const matcher = createStopMatcher(stop);
let [own, count] = ['', 0];
for await (const token of ownTokens()) {
  if (model.info.stopTokens.includes(token)) break;
  const piece = matcher.push(decoder.push(token));
  own += piece.text;
  if (piece.stop !== undefined || ++count === maxTokens) break;
}
console.log(JSON.stringify(own + matcher.flush() + decoder.flush()));

let readyMade = '';
for await (const { text } of stream(model, { prompt, sampler, maxTokens, stop })) readyMade += text;
console.log(JSON.stringify(readyMade));
