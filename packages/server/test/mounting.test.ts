import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createAdaptorServer } from '@hono/node-server';
import { reply, scriptedBackend } from '@tokenstep/core/testing';
import { createHandler, toNodeListener, type Handler } from '@tokenstep/server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { expect, onTestFinished, test } from 'vitest';
import { ask, clientOf, collect, PATIENTLY, queueOf, replyOf, streamChat, user } from './serving';

/** Each mounts the handler at /ai, as docs/serving.md shows. */
const MOUNTS: [string, string, (handler: Handler) => Server | Promise<Server>][] = [
  ['Hono', '', (handler) => createAdaptorServer(new Hono().mount('/ai', handler)) as Server],
  ['Express', '', (handler) => createServer(express().use('/ai', toNodeListener(handler)))],
  [
    'Express after its parser',
    '',
    (handler) => createServer(express().use(express.json()).use('/ai', toNodeListener(handler))),
  ],
  [
    'Fastify',
    '/ai',
    async (handler) => {
      const listener = toNodeListener(handler);
      const app = Fastify().all('/ai/*', ({ raw, body }, reply) =>
        listener(Object.assign(raw, { body }), reply.hijack().raw),
      );
      await app.ready();
      return app.server;
    },
  ],
];

test.each(MOUNTS)('in %s, it answers, streams, refuses, and hears a client leave', async (_, basePath, mount) => {
  const model = await scriptedBackend({
    script: (history) => (history.includes(33) ? undefined : reply('Hé.')(history)),
    contextLength: 1 << 20,
  }).load('any');
  const errors: unknown[] = [];
  const handler = createHandler({ models: { m: model }, basePath, onError: (error) => errors.push(error) });
  const server = await mount(handler);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const client = clientOf(`http://127.0.0.1:${(server.address() as AddressInfo).port}/ai`);

  expect((await client.models.list()).data).toMatchObject([{ id: 'm' }]);
  expect((await client.chat.completions.create(ask)).choices[0].message.content).toBe('Hé.');
  expect(replyOf(await collect(streamChat(client, {}))).text).toBe('Hé.');
  await expect(client.chat.completions.create({ ...ask, n: 0 })).rejects.toMatchObject({ status: 400, param: 'n' });

  // After an exclamation mark, the model goes on without end.
  const queue = () =>
    queueOf((request) => handler(new Request(request.url.replace('/metrics', `${basePath}/metrics`))));
  for (const stream of [true, false]) {
    const leaving = new AbortController();
    const answer = client
      .post('/chat/completions', { body: { ...ask, messages: user('!'), stream }, signal: leaving.signal })
      .catch(() => 'left');
    await expect.poll(queue, PATIENTLY).toBe(1);
    leaving.abort();
    expect(await answer).toBe('left');
    await expect.poll(queue, PATIENTLY).toBe(0);
  }
  expect(model.counters().rows).toBeLessThan(30_000);
  expect([errors, model.cacheUsage().pages]).toEqual([[], 0]);
});
