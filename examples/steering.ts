// A steering vector: the difference between the mean hidden states of two sets of prompts, added while generating.
import { generate } from '@tokenstep/core';
import { load } from './load';

await using model = await load();
const layer = Math.floor(model.info.layers / 2);

const subjects = ['The film', 'Our holiday', 'The meal', 'My day', 'The concert', 'This book'];
const happy = subjects.map((subject) => `${subject} was wonderful, and I loved it. It was so`);
const unhappy = subjects.map((subject) => `${subject} was terrible, and I hated it. It was so`);

async function lastHiddenState(text: string): Promise<Float32Array> {
  using sequence = model.createSequence();
  await sequence.step(model.tokenizer.encode(text), { logits: 'none', hidden: { layers: [layer] } });
  return sequence.hidden(layer);
}

async function meanOf(texts: string[]): Promise<Float32Array> {
  const states = await Promise.all(texts.map(lastHiddenState));
  return states[0].map((_, index) => states.reduce((sum, state) => sum + state[index], 0) / states.length);
}

const [towards, awayFrom] = await Promise.all([happy, unhappy].map(meanOf));
const vector = towards.map((value, index) => value - awayFrom[index]);

for (const scale of [2, 0, -2]) {
  await using steered = await model.adapt({ steer: [{ layer, vector, scale }] });
  const { text } = await generate(steered, { prompt: 'I went to the new restaurant, and the food was', maxTokens: 10 });
  console.log(`${scale}: ${JSON.stringify(text)}`);
}
