// Sequential Monte Carlo, for a text without the letter e. A mask alone walks into places where the model wanted only
// forbidden tokens. Here several particles write at once, each is weighted by the probability that its masks have left,
// and the heavy ones are forked in place of the light.
import { log, softmax, type Sequence } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { load } from './load';

const [PARTICLES, LENGTH] = [8, 16];

interface Particle {
  readonly sequence: Sequence;
  readonly logWeight: number;
}

await using model = await load();
const { tokenizer, info } = model;
const sampler = createSampler({ seed: 1 });
// A special token has no text, so this forbids the stop tokens too.
const isAllowed = Array.from({ length: info.vocabSize }, (_, token) =>
  /^[ ,.a-df-zA-DF-Z]+$/.test(tokenizer.decode([token], { skipSpecial: true })),
);

async function extend({ sequence, logWeight }: Particle, index: number): Promise<Particle> {
  const logits = sequence.logits();
  let allowedShare = 0;
  softmax(logits).forEach((probability, token) => {
    if (isAllowed[token]) allowedShare += probability;
    else logits[token] = -Infinity;
  });
  // Forks have the same history, so `completion` is what gives each its own random draw.
  await sequence.step([sampler.sample(logits, sequence.tokens, { completion: index })]);
  sequence.commit();
  return { sequence, logWeight: logWeight + log(allowedShare) };
}

/** Draws new particles in proportion to the old ones' weights. To a sampler, log-weights are just logits. */
function resample(particles: Particle[], logWeights: Float32Array, seed: number): Particle[] {
  const drawn = particles.map((_, completion) => particles[sampler.sample(logWeights, [], { seed, completion })]);
  const forks = drawn.map(({ sequence }) => ({ sequence: sequence.fork(), logWeight: 0 }));
  for (const { sequence } of particles) sequence.dispose();
  return forks;
}

const prompt = tokenizer.encode('It was a dark and stormy night, and');
using root = model.createSequence();
await root.step(prompt);
root.commit();

let particles = Array.from({ length: PARTICLES }, (): Particle => ({ sequence: root.fork(), logWeight: 0 }));
const logWeights = (): Float32Array => Float32Array.from(particles, ({ logWeight }) => logWeight);
for (let length = 0; length < LENGTH; length++) {
  const effectiveCount = 1 / softmax(logWeights()).reduce((sum, weight) => sum + weight ** 2, 0);
  if (effectiveCount < PARTICLES / 2) particles = resample(particles, logWeights(), length);
  particles = await Promise.all(particles.map(extend));
}

softmax(logWeights()).forEach((weight, index) => {
  console.log(
    weight.toFixed(3),
    JSON.stringify(tokenizer.decode(particles[index].sequence.tokens.slice(prompt.length))),
  );
});
