// Classifier-free guidance. One sequence sees the instruction and another does not, and each token is chosen from logits
// that exaggerate the difference between them.
import { greedyToken, logSoftmax, type Sequence, type Token } from '@tokenstep/core';
import { load } from './load';

const LENGTH = 16;

await using model = await load();
const ask = (content: string): Token[] => model.tokenizer.encodeChat([{ role: 'user', content }]);

async function logprobsAfter(sequence: Sequence, tokens: readonly Token[]): Promise<Float64Array> {
  await sequence.step(tokens);
  sequence.commit();
  return logSoftmax(sequence.logits());
}

/** A scale of 1 is the model's own answer to `prompt`. A higher one moves it further from the answer to `negative`. */
async function guide(prompt: Token[], negative: Token[], scale: number): Promise<Token[]> {
  using wanted = model.createSequence();
  using unwanted = model.createSequence();
  const answer: Token[] = [];
  while (answer.length < LENGTH) {
    // The two steps wait at the same time, so they run as one batch.
    const [toward, away] = await Promise.all([
      logprobsAfter(wanted, answer.length === 0 ? prompt : answer.slice(-1)),
      logprobsAfter(unwanted, answer.length === 0 ? negative : answer.slice(-1)),
    ]);
    const guided = Float32Array.from(toward, (logprob, token) => away[token] + scale * (logprob - away[token]));
    const token = greedyToken(guided);
    if (model.info.stopTokens.includes(token)) break;
    answer.push(token);
  }
  return answer;
}

for (const scale of [1, 2]) {
  const answer = await guide(ask('Describe the sea in one sad sentence.'), ask('Describe the sea.'), scale);
  console.log(scale, JSON.stringify(model.tokenizer.decode(answer)));
}
