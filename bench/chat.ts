// npm run bench:chat -- <folder of .jinja files>
// Milliseconds to turn a chat of 100 turns into a prompt, through each chat template of a folder.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError, type Message } from '@tokenstep/core';
import { adaptChat } from '@tokenstep/core/authoring';
import { openModel } from '@tokenstep/models';
import { ChatRenderer } from '../packages/models/src/tokenizer/chat';
import { Placeholders } from '../packages/models/src/tokenizer/placeholders';
import { median, percentile, printTable } from './statistics';

const ROUNDS = 15;

const parameters = { type: 'object', properties: { city: { type: 'string', description: 'A city' } } };
const options = { tools: [{ name: 'weather', description: 'The forecast', parameters }], adapt: true };

/** A turn is a question and its answer. Every tenth has a tool call too. */
function turn(index: number): Message[] {
  const question = { role: 'user', content: `What should I wear in Oslo on day ${index} of my trip, and why?` };
  const answer = { role: 'assistant', content: 'Take a warm coat, since the wind from the fjord is cold at night.' };
  const toolCalls = [{ name: 'weather', arguments: { city: 'Oslo' } }];
  const call = [
    { role: 'assistant', content: '', toolCalls },
    { role: 'tool', content: '{"celsius": 4}' },
  ];
  return [question, ...(index % 10 === 0 ? call : []), answer];
}

const messages = Array.from({ length: 100 }, (_, index) => turn(index))
  .flat()
  .slice(0, -1);

function milliseconds(work: () => unknown): number {
  const times = Array.from({ length: ROUNDS }, () => {
    const started = performance.now();
    work();
    return performance.now() - started;
  });
  return median(times);
}

const folder = process.argv[2];
const results: { name: string; rendering: number; encoding: number }[] = [];
for (const name of readdirSync(folder).filter((each) => each.endsWith('.jinja'))) {
  const chatTemplate = readFileSync(join(folder, name), 'utf8');
  const { tokenizer } = await openModel('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { chatTemplate });
  const renderer = new ChatRenderer(
    { chatTemplates: { default: chatTemplate }, namedTokens: { bos_token: '<s>', eos_token: '</s>' } },
    (conversation) => adaptChat(tokenizer, conversation, options),
  );
  try {
    const rendering = milliseconds(() => renderer.render(messages, options, new Placeholders()));
    results.push({ name, rendering, encoding: milliseconds(() => tokenizer.encodeChat(messages, options)) });
  } catch (error) {
    if (!(error instanceof TokenstepError)) throw error;
    console.log(`${name} refuses the chat: ${error.message}`);
  }
}

printTable(
  [`Milliseconds, over ${results.length} templates`, 'Median', '90th percentile', 'Slowest'],
  (['rendering', 'encoding'] as const).map((work) => {
    const times = results.map((result) => result[work]);
    const slowest = results[times.indexOf(Math.max(...times))];
    const figures = [median(times), percentile(times, 90)].map((time) => time.toFixed(1));
    return [work, ...figures, `${slowest[work].toFixed(1)} (${slowest.name})`];
  }),
);
