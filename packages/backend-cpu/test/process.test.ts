// The built package, in processes of its own.
import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';

const PRELUDE = `
  const { cpu } = require('@tokenstep/backend-cpu');
  const { generate } = require('@tokenstep/core');
  const load = () => cpu({ threads: 3 }).load(${JSON.stringify(fixture('tiny/llama'))});
  const longStep = (model) => model.createSequence().step(new Int32Array(500), { logits: 'all' });`;

function runScript(body: string) {
  const script = `${PRELUDE} (async () => { ${body} })()`;
  const { status, stdout, stderr } = spawnSync(process.execPath, ['--expose-gc', '-e', script], {
    encoding: 'utf8',
    timeout: 60_000,
  });
  return { status, stdout, stderr };
}

const inWorker = `${PRELUDE} load().then(async (model) => {
  require('worker_threads').parentPort.postMessage('ready');
  for (;;) await longStep(model);
});`;

test.each([
  ['a script that never disposes ends by itself', `await generate(await load(), { prompt: 'a', maxTokens: 4 });`],
  ['a process may exit in mid-step', `longStep(await load()); setTimeout(() => process.exit(), 2);`],
  [
    'a model may be collected in mid-step',
    `for (let i = 0; i < 5; i++) { const step = longStep(await load()); gc(); await step; gc(); }`,
  ],
  [
    'a worker thread may be terminated in mid-step',
    `for (let i = 0; i < 8; i++) {
      const worker = new (require('worker_threads').Worker)(${JSON.stringify(inWorker)}, { eval: true });
      await require('events').once(worker, 'message');
      await new Promise((resolve) => setTimeout(resolve, 2 * i));
      await worker.terminate();
    }`,
  ],
])('%s', (_, body) => {
  expect(runScript(`${body} console.log('done');`)).toEqual({ status: 0, stdout: 'done\n', stderr: '' });
});
