import type { Model } from '@tokenstep/core';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { createHandler, listen, type HandlerOptions, type ListenOptions } from '@tokenstep/server';
import OpenAI from 'openai';
import type { ChatCompletionChunk } from 'openai/resources';
import { expect, onTestFinished } from 'vitest';

export const user = (content: string) => [{ role: 'user' as const, content }];
export const ask = { model: 'm', messages: user('Hello') };

export const clientOf = (url: string, apiKey = 'none') => new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });

/** Serves a model as 'm' until the test ends, by when nothing may have been reported, and no page may be held. */
export async function serving(model: Model, options: Partial<HandlerOptions> = {}, where: ListenOptions = {}) {
  const errors: unknown[] = [];
  const handler = createHandler({ models: { m: model }, onError: (error) => errors.push(error), ...options });
  const server = await listen(handler, { port: 0, ...where });
  onTestFinished(async () => {
    await server.close();
    expect(errors).toEqual([]);
    expect(model.cacheUsage().pages).toBe(0);
  });
  return { model, handler, server, url: server.url, client: clientOf(server.url, options.apiKey) };
}

export async function servingScript(script: ScriptedOptions = {}, ...rest: [Partial<HandlerOptions>?, ListenOptions?]) {
  return serving(await scriptedBackend(script).load('any'), ...rest);
}

/** A request for calling a handler with no socket in between. */
export function post(body: unknown, init: RequestInit = {}, path = '/v1/chat/completions') {
  const headers = { 'content-type': 'application/json' };
  return new Request(`http://localhost${path}`, { method: 'POST', headers, body: JSON.stringify(body), ...init });
}

/** The official client's types do not know our additions. */
export type Chunk = ChatCompletionChunk & {
  seed?: number;
  timings?: Record<string, number>;
  choices: { token_ids?: number[]; delta: { reasoning_content?: string } }[];
};

export async function streamChat(client: OpenAI, body: object, options?: OpenAI.RequestOptions) {
  return (await client.chat.completions.create({ ...ask, ...body, stream: true }, options)) as AsyncIterable<Chunk>;
}

export async function collect<T>(items: AsyncIterable<T> | Promise<AsyncIterable<T>>) {
  const all: T[] = [];
  for await (const item of await items) all.push(item);
  return all;
}

const choicesOf = (chunks: Chunk[]) =>
  chunks.filter(({ choices }) => choices.length > 0).map(({ choices }) => choices[0]);

export const tokensOf = (chunks: Chunk[]) => choicesOf(chunks).flatMap((choice) => choice.token_ids ?? []);

/** What the chunks of one choice add up to. */
export function replyOf(chunks: Chunk[], index = 0) {
  const choices = choicesOf(chunks).filter((choice) => choice.index === index);
  const calls: { name: string; arguments: string }[] = [];
  for (const { index, function: piece } of choices.flatMap(({ delta }) => delta.tool_calls ?? [])) {
    calls[index] ??= { name: '', arguments: '' };
    calls[index].name += piece?.name ?? '';
    calls[index].arguments += piece?.arguments ?? '';
  }
  return {
    thinking: choices.map(({ delta }) => delta.reasoning_content ?? '').join(''),
    text: choices.map(({ delta }) => delta.content ?? '').join(''),
    calls,
    finish: choices.flatMap((choice) => choice.finish_reason ?? []).join(),
  };
}

/** Holds up a scripted model's batches between `close` and `open`. */
export function gate() {
  let [opened, open] = [Promise.resolve(), () => {}];
  const self = {
    batches: 0,
    onBatch: () => (self.batches++, opened),
    close: () => void (opened = new Promise((resolve) => (open = resolve))),
    open: () => open(),
  };
  return self;
}

export async function queueOf(handler: (request: Request) => Promise<Response>) {
  const text = await (await handler(new Request('http://localhost/metrics'))).text();
  return Number(/^tokenstep_server_queue (\d+)$/m.exec(text)?.[1]);
}

/** For `expect.poll`, which ends as soon as it can: only a failure waits this long. */
export const PATIENTLY = { timeout: 60_000, interval: 5 };
