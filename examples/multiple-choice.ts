// A multiple-choice evaluation, scored as lm-evaluation-harness scores one. Nothing is generated: the model's answer is
// the option that it finds likeliest after the question.
import { choose } from '@tokenstep/core';
import { load } from './load';

const QUESTIONS = [
  { question: 'What is the capital of France?', options: ['London', 'Paris', 'Buenos Aires'], answer: 1 },
  { question: 'Which gas do plants take in?', options: ['Carbon dioxide', 'Helium', 'Neon'], answer: 0 },
  { question: 'Which planet is the largest?', options: ['Mars', 'Venus', 'Jupiter'], answer: 2 },
  { question: 'Who wrote Hamlet?', options: ['Isaac Newton', 'William Shakespeare', 'Mozart'], answer: 1 },
];

await using model = await load();

let [right, rightByLength] = [0, 0];
for (const { question, options, answer } of QUESTIONS) {
  const continuations = options.map((option) => ` ${option}`);
  const { best, scores } = await choose(model, `Question: ${question}\nAnswer:`, continuations);
  console.log(scores[best].probability.toFixed(3), question, options[best]);
  if (best === answer) right++;

  // Every further token makes an option less likely, so `acc_norm` divides by the option's length.
  const perCharacter = scores.map(({ logprob }, index) => logprob / options[index].length);
  if (perCharacter[answer] === Math.max(...perCharacter)) rightByLength++;
}
console.log(`acc ${right / QUESTIONS.length}, acc_norm ${rightByLength / QUESTIONS.length}`);
