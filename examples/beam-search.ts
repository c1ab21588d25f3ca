// Beam search. Each beam is a fork, so the beams share their common past and step as one batch.
import type { Sequence, Token } from '@tokenstep/core';
import { load } from './load';

const [WIDTH, LENGTH] = [4, 12];

interface Beam {
  readonly sequence: Sequence;
  /** Chosen, and not yet in the sequence. */
  readonly next: readonly Token[];
  readonly logprob: number;
}

/** The best ways to go on from a beam. They all name its sequence, until the survivors are forked. */
async function extend({ sequence, next, logprob }: Beam): Promise<Beam[]> {
  await sequence.step(next, { logits: 'none', reductions: { topK: WIDTH, logSumExp: true } });
  sequence.commit();
  const { topK, logSumExp = 0 } = sequence.reductions();
  return topK.map(({ token, logit }) => ({ sequence, next: [token], logprob: logprob + logit - logSumExp }));
}

await using model = await load();
const prompt = model.tokenizer.encode('The capital of France is');
const hasEnded = ({ next }: Beam): boolean => model.info.stopTokens.includes(next[0]);

let beams: Beam[] = [{ sequence: model.createSequence(), next: prompt, logprob: 0 }];
for (let length = 0; length < LENGTH; length++) {
  const options = await Promise.all(beams.map(async (beam) => (length > 0 && hasEnded(beam) ? [beam] : extend(beam))));
  const best = options
    .flat()
    .sort((a, b) => b.logprob - a.logprob)
    .slice(0, WIDTH);
  const survivors = best.map((beam) => ({ ...beam, sequence: beam.sequence.fork() }));
  for (const { sequence } of beams) sequence.dispose();
  beams = survivors;
}

for (const { sequence, next, logprob } of beams) {
  console.log(
    logprob.toFixed(3),
    JSON.stringify(model.tokenizer.decode([...sequence.tokens, ...next].slice(prompt.length))),
  );
}
