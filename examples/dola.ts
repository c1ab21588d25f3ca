// DoLa: each token is chosen by how much more the last layer wants it than an early layer does.
import { greedyToken, logSoftmax, type Token } from '@tokenstep/core';
import { load } from './load';

await using model = await load();
// The even layers of the upper half, as the paper takes for short factual answers.
const layers = [...Array(model.info.layers).keys()].filter(
  (layer) => layer % 2 === 0 && 2 * layer >= model.info.layers,
);

/** The Jensen-Shannon divergence of two rows of log-probabilities. */
function divergence(p: Float64Array | Float32Array, q: Float64Array | Float32Array): number {
  let sum = 0;
  for (let token = 0; token < p.length; token++) {
    const mean = Math.log((Math.exp(p[token]) + Math.exp(q[token])) / 2);
    sum += Math.exp(p[token]) * (p[token] - mean) + Math.exp(q[token]) * (q[token] - mean);
  }
  return sum / 2;
}

using sequence = model.createSequence();
let next: Token[] = model.tokenizer.encode('The capital of Australia is');
for (let count = 0; count < 2; count++) {
  await sequence.step(next, { hidden: { layers } });
  sequence.commit();
  const mature = logSoftmax(sequence.logits());
  const early = await Promise.all(layers.map(async (layer) => logSoftmax(await model.unembed(sequence.hidden(layer)))));

  // The layer that disagrees most is the one to contrast with. Only tokens that the last layer finds likely may win.
  const divergences = early.map((row) => divergence(mature, row));
  const chosen = divergences.indexOf(Math.max(...divergences));
  const bar = mature.reduce((most, value) => Math.max(most, value), -Infinity) + Math.log(0.1);
  const contrast = Float32Array.from(mature, (value, token) =>
    value >= bar ? value - early[chosen][token] : -Infinity,
  );

  next = [greedyToken(contrast)];
  console.log(`layer ${layers[chosen]}: ${JSON.stringify(model.tokenizer.decode(next))}`);
}
