import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { BIN, tokenstep } from './tokenstep';

const MODEL = fixture('tiny/llama');

async function serve(args: string[], env = {}, model = MODEL) {
  const child = spawn(process.execPath, [BIN, 'serve', model, '--port', '0', ...args], {
    env: { ...process.env, ...env },
  });
  const exited = once(child, 'exit');
  onTestFinished(() => void child.kill('SIGKILL'));
  const [, name, url] = /^Serving (.+) at (.+)\/v1\n$/.exec(String(await once(child.stdout, 'data'))) ?? [];
  const chat = (body: object, key = '') =>
    fetch(`${url}/v1/chat/completions`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', authorization: `Bearer ${key}` },
      body: JSON.stringify({ model: name, messages: [{ role: 'user', content: 'a a a a' }], ...body }),
    });
  return { child, exited, name, url, chat };
}

/** More than a socket holds, so that it is under way until it is read. */
const LONG = { stream: true, n: 16, max_tokens: 450, ignore_eos: true, logprobs: true, top_logprobs: 20 };

test('serve listens on loopback, and SIGTERM lets an answer finish', async () => {
  const { child, exited, name, url, chat } = await serve([]);
  expect([name, new URL(url).hostname]).toEqual(['llama', '127.0.0.1']);
  const response = await chat(LONG);
  child.kill('SIGTERM');
  await expect.poll(async () => (await fetch(`${url}/health`)).status, { timeout: 60_000 }).toBe(503);
  const text = await response.text();
  expect(text.match(/"finish_reason":"length"/g)).toHaveLength(16);
  expect(text.slice(-14)).toBe('data: [DONE]\n\n');
  expect(await exited).toEqual([0, null]);
});

test('a second signal ends it at once', async () => {
  const { child, exited, chat } = await serve([]);
  const response = await chat(LONG);
  child.kill('SIGINT');
  await once(child.stderr, 'data');
  child.kill('SIGINT');
  expect(await exited).toEqual([null, 'SIGINT']);
  await expect(response.text()).rejects.toThrow();
});

test('its flags reach the model and the handler', async () => {
  const template = scratchFile('template.jinja', '<|im_start|>'.repeat(6));
  const flags = [
    '--name',
    'tiny',
    '--context-length',
    '40',
    '--max-queue',
    '2',
    '--draft',
    'lookup',
    '--chat-template',
    template,
  ];
  const { name, chat } = await serve(flags, { TOKENSTEP_API_KEY: 'sesame' });
  expect([name, (await chat({})).status, (await chat({ n: 3 }, 'sesame')).status]).toEqual(['tiny', 401, 400]);
  const answer = await (await chat({ temperature: 0, ignore_eos: true, return_timings: true }, 'sesame')).json();
  expect(answer).toMatchObject({ usage: { prompt_tokens: 6, total_tokens: 40 } });
  expect(answer).not.toMatchObject({ timings: { drafted_tokens: 0 } });
});

test.each([
  [[MODEL, '--chat-template', 'no-such-file'], /^error: no-such-file could not be read/],
  [[MODEL, '--port', '70000'], /^error: port must be/],
  [['no-such-model', '--port', '0'], /^error: .*no-such-model/],
])('a bad start is one line, and no server is left: %#', (args, message) => {
  expect(tokenstep(['serve', ...args])).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
});

test('--variant serves an adapter as a model of its own, which answers as --lora does', async () => {
  const adapter = `${fixture('variants/llama')}@2`;
  const [both, tuned] = await Promise.all([serve(['--variant', `tuned=${adapter}`]), serve(['--lora', adapter])]);
  const { data } = (await (await fetch(`${both.url}/v1/models`)).json()) as { data: { id: string }[] };
  expect(data.map(({ id }) => id)).toEqual(['llama', 'tuned']);
  const answer = async ({ chat }: typeof both, model: string) => {
    const response = await chat({ model, max_tokens: 8, temperature: 0, logprobs: true });
    const { choices, system_fingerprint } = (await response.json()) as Record<string, unknown>;
    return { choices, system_fingerprint };
  };
  expect(await answer(both, 'tuned')).toEqual(await answer(tuned, 'llama'));
  expect((await answer(both, 'tuned')).choices).not.toEqual((await answer(both, 'llama')).choices);
});

test('it serves several models, and its sampling flags are the defaults of requests', async () => {
  const other = fixture('tiny/llama.gguf');
  const { name, url } = await serve([other, '--name', 'first', '--temp', '1.5', '--top-k', '50', '--seed', '3']);
  expect(name).toBe('first, llama.gguf');
  async function complete(body: object) {
    const headers = { 'content-type': 'application/json' };
    const request = { method: 'POST', headers, body: JSON.stringify({ model: 'llama.gguf', prompt: 'a b', ...body }) };
    const { choices } = (await (await fetch(`${url}/v1/completions`, request)).json()) as {
      choices: { text: string }[];
    };
    return choices[0].text;
  }
  const text = await complete({});
  expect(await complete({ temperature: 1.5, top_k: 50, seed: 3 })).toBe(text);
  expect(await complete({ temperature: 0 })).not.toBe(text);
  expect(tokenstep(['serve', MODEL, MODEL, '--port', '0']).stderr).toMatch(/^error: Two models are both called llama/);
});

test('the first model may be one that only embeds', async () => {
  const { url, chat } = await serve([MODEL], {}, fixture('retrieval/bert'));
  const body = JSON.stringify({ model: 'bert', input: 'a cat' });
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
  expect((await fetch(`${url}/v1/embeddings`, request)).status).toBe(200);
  expect((await chat({ model: 'llama', max_tokens: 1 })).status).toBe(200);
});
