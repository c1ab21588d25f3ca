// npm run bench:stalls -- [model]
// The longest time for which one request holds up the server's event loop, for the costliest requests within the limits.
import { readFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { cpu } from '@tokenstep/backend-cpu';
import { createHandler, listen } from '@tokenstep/server';
import { printTable, spread } from './statistics';

const ROUNDS = 3;
/** A little under the most that a body may have. */
const BYTES = 1_000_000;

const [source = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct'] = process.argv.slice(2);
await using model = await cpu().load(source, { quantize: source.endsWith('.gguf') ? undefined : 'q8_0' });
await using server = await listen(createHandler({ models: { model } }), { port: 0 });

const prose = readFileSync(new URL('prompts/chat.txt', import.meta.url), 'utf8').replace(/["\n]/g, ' ');
const filled = (text: string, length: number): string => text.repeat(Math.ceil(length / text.length)).slice(0, length);
const list = <Item>(length: number, item: (index: number) => Item): Item[] =>
  Array.from({ length }, (_, at) => item(at));
const words = model.tokenizer.encode(filled(prose, 60_000), { bos: false });
const chat = (content: string): object => ({ messages: [{ role: 'user', content }], max_tokens: 8 });
const schema = (value: object): object => ({
  response_format: { type: 'json_schema', json_schema: { schema: value } },
});
const resume = (tokens: number[]): object => ({
  stream: true,
  max_tokens: tokens.length + 4,
  resume: { token_ids: tokens },
});

/** Each is given the round, so that no cache can answer for an earlier one. */
const CASES: Record<string, (round: number) => object> = {
  'A plain chat, as a control': (round) => chat(`Hello ${round}`),
  'A `prediction` of 1 MB, with `n: 16`': (round) => ({
    ...chat('Hello'),
    n: 16,
    prediction: { type: 'content', content: filled(`${round} ${prose}`, BYTES) },
  }),
  'A schema of 1,500 optional properties': (round) => ({
    ...chat('Hello'),
    ...schema({
      type: 'object',
      properties: Object.fromEntries(list(1500, (at) => [`p${round}_${at}`, { type: 'string' }])),
    }),
  }),
  'A message of 1 MB of spaces': (round) => chat(' '.repeat(BYTES - round)),
  'A prompt of 1 MB of spaces': (round) => ({ prompt: ' '.repeat(BYTES - round), max_tokens: 0 }),
  'A `prediction` that is one word of 1 MB': (round) => ({
    ...chat('Hello'),
    prediction: { type: 'content', content: filled('abc', BYTES - round) },
  }),
  'A prompt of 500,000 tokens': (round) => ({ prompt: list(BYTES / 2, () => round) }),
  '8,000 messages': (round) => ({ messages: list(8000, () => ({ role: 'user', content: String(round) })) }),
  '30,000 messages': (round) => ({ messages: list(30_000, () => ({ role: 'user', content: String(round) })) }),
  'A `logit_bias` for 49,000 tokens, with `n: 16`': (round) => ({
    ...chat('Hello'),
    n: 16,
    logit_bias: Object.fromEntries(list(Math.min(49_000, model.info.vocabSize), (token) => [token, round])),
  }),
  '`echo` of 2,000 tokens, with `logprobs: 20` and `n: 16`': (round) => ({
    prompt: words.slice(round, round + 2000),
    echo: true,
    logprobs: 20,
    n: 16,
    max_tokens: 1,
  }),
  '200 tokens, with `top_logprobs: 20` and `n: 16`': () => ({
    ...chat('Hello'),
    logprobs: true,
    top_logprobs: 20,
    n: 16,
    max_tokens: 200,
    ignore_eos: true,
  }),
  'A `resume` of 4,000 tokens, under a schema': (round) => ({
    ...chat('Hello'),
    ...schema({ type: 'string' }),
    ...resume([...model.tokenizer.encode('"', { bos: false }), ...words.slice(round, round + 4000)]),
  }),
  'A `resume` of 2,000 tokens, with `logprobs: 20`': (round) => ({
    prompt: 'Hello',
    logprobs: 20,
    ...resume(words.slice(round, round + 2000)),
  }),
};

/** The client has a thread of its own, so that its work is not counted. */
const client = new Worker(
  `const { parentPort } = require('node:worker_threads');
  parentPort.on('message', async ({ url, body }) => {
    const response = await fetch(url, { method: 'POST', body, headers: { 'content-type': 'application/json' } });
    for await (const part of response.body);
    parentPort.postMessage(response.status);
  });`,
  { eval: true },
);

async function longestWait(request: object): Promise<{ ms: number; status: number }> {
  const url = `${server.url}/v1/${'messages' in request ? 'chat/' : ''}completions`;
  const body = JSON.stringify({ model: 'model', seed: 1, ...request });
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(10);
  client.postMessage({ url, body });
  const status = await new Promise<number>((resolve) => client.once('message', resolve));
  await sleep(10);
  delays.disable();
  return { ms: delays.max / 1e6, status };
}

const rows: string[][] = [];
for (const [name, request] of Object.entries(CASES)) {
  const waits = [];
  for (let round = 0; round < ROUNDS; round++) waits.push(await longestWait(request(round)));
  const statuses = new Set(waits.map(({ status }) => status));
  rows.push([
    name,
    [...statuses].join(', '),
    spread(
      waits.map(({ ms }) => ms),
      0,
    ),
  ]);
}
await client.terminate();
printTable(['Request', 'Status', 'Longest wait, ms'], rows);
