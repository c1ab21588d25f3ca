import { scriptedBackend } from '@tokenstep/core/testing';
import { expect, test } from 'vitest';
import { ask, gate, PATIENTLY, post, serving } from './serving';

test('a request waits until its first token, then runs, and holds a share of the cache meanwhile', async () => {
  const batches = gate();
  const backend = scriptedBackend({ onBatch: batches.onBatch, pageTokens: 64 });
  const { handler } = await serving(await backend.load('any', { scheduler: { cacheBytes: 4 * 256 } }));
  async function gauges() {
    const text = await (await handler(new Request('http://localhost/metrics'))).text();
    const read = (name: string) => Number(new RegExp(`^tokenstep_server_${name} (.+)$`, 'm').exec(text)?.[1]);
    return ['requests_waiting', 'requests_running', 'kv_cache_utilization'].map(read);
  }

  batches.close();
  const response = handler(post({ ...ask, stream: true, max_tokens: 10 })).then(({ body }) => body?.getReader());
  const firstRead = response.then((reader) => reader?.read());
  await expect.poll(gauges, PATIENTLY).toEqual([1, 0, 0.25]);
  batches.open();
  await firstRead;
  // A stream that is not read computes no further.
  await expect.poll(gauges, PATIENTLY).toEqual([0, 1, 0.25]);
  await (await response)?.cancel();
  await expect.poll(gauges, PATIENTLY).toEqual([0, 0, 0]);
});
