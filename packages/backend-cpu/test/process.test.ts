// The built package, in processes of its own.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { needsRealModels } from '../../../test/support/real';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, SMOLLM2 } from '../../../test/support/sources';

const isLinux = process.platform === 'linux';
const quote = (text: string) => JSON.stringify(text);

const PRELUDE = `
  const assert = require('node:assert/strict');
  const fs = require('node:fs');
  const { setTimeout: sleep } = require('node:timers/promises');
  const { Worker, parentPort } = require('node:worker_threads');
  const { cpu } = require('@tokenstep/backend-cpu');
  const { generate, TokenstepError } = require('@tokenstep/core');
  const HYBRID = ${quote(fixture('tiny/qwen35.gguf'))};
  const load = (source = HYBRID, options, threads = 3) => cpu({ threads }).load(source, options);
  const longStep = (model) => model.createSequence().step(new Int32Array(500), { logits: 'all' });
  const logitsOf = async (model, tokens) => {
    const sequence = model.createSequence({ sharePrefix: false });
    await sequence.step(tokens);
    return sequence.logits();
  };
  const collectUntil = async (isDone) => { do { gc(); await sleep(5); } while (!isDone()); };
  const status = (name) => Number(fs.readFileSync('/proc/self/status', 'utf8').split(name + ':')[1].match(/\\d+/));
  const failsWith = (code, promise) => assert.rejects(promise, (error) => error instanceof TokenstepError && error.code === code);`;

/** The script must reach its end, or exit, with nothing to say; and its process must then end by itself. */
function expectCleanEnd(body: string, launcher: string[] = []) {
  const script = `${PRELUDE} (async () => { ${body} console.log('done'); })()`;
  const [command, ...args] = [...launcher, process.execPath, '--expose-gc', '-e', script];
  const { status, stdout, stderr } = spawnSync(command, args, { encoding: 'utf8', timeout: 120_000 });
  expect({ status, stdout, stderr }).toEqual({ status: 0, stdout: 'done\n', stderr: '' });
}

/** Terminates workers at different times after they say that they are ready. */
const terminating = (inWorker: string) => `
  for (let i = 0; i < 6; i++) {
    const worker = new Worker(${quote(`${PRELUDE} (async () => { ${inWorker} })()`)}, { eval: true });
    await require('node:events').once(worker, 'message');
    await sleep(i);
    await worker.terminate();
  }`;

/** A BDH model of zeros, in a sparse file. Its weights take 1.5 kB for each neuron, and a state 1 kB in each layer. */
function largeModel(neurons: number, layers: number) {
  const [size, heads] = [256, 4];
  const config = { n_embd: size, n_layer: layers, mlp_internal_dim_multiplier: neurons / size };
  const folder = editedFolder('bdh', { 'config.json': config });
  const encoder = [heads, size, neurons / heads];
  const shapes = {
    encoder,
    encoder_v: encoder,
    decoder: [neurons, size],
    'embed.weight': [368, size],
    lm_head: [size, 368],
  };
  let end = 0;
  const tensors = Object.entries(shapes).map(([name, shape]) => [
    name,
    { dtype: 'BF16', shape, data_offsets: [end, (end += shape.reduce((a, b) => a * b, 2))] },
  ]);
  const header = Buffer.from(`12345678${JSON.stringify(Object.fromEntries(tensors))}`);
  header.writeBigUInt64LE(BigInt(header.length - 8));
  const path = join(folder, 'model.safetensors');
  writeFileSync(path, header);
  truncateSync(path, header.length + end);
  return quote(folder);
}

test.each([
  ['a script that never disposes ends by itself', `await generate(await load(), { prompt: 'a', maxTokens: 4 });`],
  [
    'a process may exit in mid-step',
    `const sequence = (await load()).createSequence();
    const exit = () => setImmediate(() => setImmediate(() => (console.log('done'), process.exit())));
    await sequence.step(new Int32Array(500), { logits: 'all', onBatch: exit });
    await new Promise(() => {});`,
  ],
  [
    'a process may exit in mid-load',
    `await load(HYBRID, { onProgress: () => setImmediate(() => (console.log('done'), process.exit())) });`,
  ],
  [
    'a worker thread may be terminated in mid-step',
    terminating(`const model = await load(); parentPort.postMessage(0); for (;;) await longStep(model);`),
  ],
  [
    'a worker thread may be terminated in mid-load',
    terminating(`for (;;) await (await load(HYBRID, { onProgress: () => parentPort.postMessage(0) })).dispose();`),
  ],
  [
    'a worker thread may exit in mid-step',
    `const script = ${quote(`${PRELUDE} load().then((model) => { longStep(model); setTimeout(process.exit, 1); })`)};
    assert.deepEqual(await require('node:events').once(new Worker(script, { eval: true }), 'exit'), [0]);`,
  ],
  [
    'a model and its sequence may be collected in mid-step',
    `for (let i = 0; i < 5; i++) { const step = longStep(await load()); gc(); await sleep(1); gc(); await step; }`,
  ],
  [
    'a dropped sequence gives its pages and states back, and its fork keeps its own',
    `const model = await load();
    const fork = await (async () => {
      const parent = model.createSequence();
      await parent.step(new Int32Array(100));
      parent.commit(10);
      return parent.fork();
    })();
    assert.equal(model.cacheUsage().pages, 4);
    await fork.step([1]);
    await collectUntil(() => model.cacheUsage().pages === 1);
    assert.deepEqual(fork.logits(), await logitsOf(model, [...fork.tokens, 1]));
    fork.dispose();
    await collectUntil(() => model.cacheUsage().pages + model.cacheUsage().states === 0);`,
  ],
  [
    "a step's tokens, and the arrays of the step before, may be detached, shrunk or changed meanwhile",
    `const model = await load();
    const tokens = Array.from({ length: 300 }, (_, index) => index);
    const expected = await logitsOf(model, [5, ...tokens]);
    const detach = ({ buffer }) => structuredClone(buffer, { transfer: [buffer] });
    for (const [buffer, spoil] of [
      [new ArrayBuffer(1200), detach],
      [new ArrayBuffer(1200, { maxByteLength: 1200 }), ({ buffer }) => buffer.resize(0)],
      [new SharedArrayBuffer(1200), (array) => array.fill(-1)],
    ]) {
      const [sequence, input] = [model.createSequence({ sharePrefix: false }), new Int32Array(buffer)];
      input.set(tokens);
      await sequence.step([5]);
      sequence.commit();
      const earlier = [sequence.logits(), sequence.logits(0, new Float32Array(expected.length))];
      const step = sequence.step(input, { onBatch: gc });
      spoil(input);
      await new Promise(setImmediate);
      earlier.forEach(detach);
      await step;
      assert.deepEqual(sequence.logits(), expected);
    }`,
  ],
])('%s', (_, body) => expectCleanEnd(body));

test('a model file may be cut short, replaced or removed after the load', () => {
  const path = quote(scratchFile('a.gguf', readFileSync(fixture('tiny/qwen35.gguf'))));
  expectCleanEnd(`
    const [model, expected] = [await load(${path}), await logitsOf(await load(), [1, 2, 3])];
    for (const change of [(path) => fs.truncateSync(path, 0), (path) => fs.writeFileSync(path, 'other'), fs.rmSync]) {
      change(${path});
      assert.deepEqual(await logitsOf(model, [1, 2, 3]), expected);
    }`);
});

// A sanitizer keeps freed memory for a while, and maps terabytes.
describe.runIf(isLinux && !process.env.SANITIZED_ADDON)('with large models', () => {
  test('a dropped model and its backend give their memory and threads back', () =>
    expectCleanEnd(`
      await (await load(HYBRID, {}, 1)).dispose();
      const [threads, memory] = [status('Threads'), status('VmRSS')];
      await (async () => {
        const model = await load(${largeModel(65_536, 1)}, {}, 8);
        await logitsOf(model, [1]);
        assert(status('Threads') >= threads + 7 && status('VmRSS') > memory + 150_000);
      })();
      await collectUntil(() => status('Threads') <= threads && status('VmRSS') < memory + 50_000);`));

  const limiting = `
    const limit = (bytes) => require('node:child_process').execFileSync('prlimit', ['--pid', process.pid, '--data=' + bytes + ':']);
    const leave = (megabytes) => limit((status('VmData') + 1024 * megabytes) * 1024);`;

  test.runIf(existsSync('/usr/bin/prlimit'))(
    'weights or a state that cannot be allocated are an error, and lose nothing',
    () =>
      expectCleanEnd(`${limiting}
      const model = await load(${largeModel(4096, 40)}, {}, 1);
      const sequence = model.createSequence();
      leave(100);
      await failsWith('OUT_OF_MEMORY', load(${largeModel(131_072, 1)}, {}, 1));
      await failsWith('OUT_OF_MEMORY', sequence.step([1]));
      assert.equal(model.cacheUsage().states, 0);
      limit('unlimited');
      await sequence.step([1]);`),
  );

  describe.runIf(existsSync('/usr/bin/prlimit'))('on real weights', () => {
    needsRealModels();

    test('requests whose caches would pass a limit on memory take turns within it', () =>
      expectCleanEnd(`${limiting}
        const model = await load(${quote(SMOLLM2)}, { quantize: 'q8_0' }, 2);
        const ask = (first) => generate(model, { prompt: Array.from({ length: 256 }, (_, at) => first + at), maxTokens: 4 });
        const { tokens } = await ask(1000);
        // Their caches take 130 MB.
        leave(100);
        const results = await Promise.all(Array.from({ length: 20 }, (_, index) => ask(100 + index)));
        assert(results.every(({ usage }) => usage.promptTokens === 256));
        assert.deepEqual((await ask(1000)).tokens, tokens);`));
  });

  test.runIf(existsSync('/usr/bin/prlimit'))('a thread that cannot start is an error', () =>
    expectCleanEnd(
      `${limiting}
      await fs.promises.stat(HYBRID);
      const before = status('Threads');
      leave(1500);
      await failsWith('BACKEND_UNAVAILABLE', load(HYBRID, {}, 4));
      leave(500);
      await failsWith('BACKEND_UNAVAILABLE', load(HYBRID, {}, 1));
      await collectUntil(() => status('Threads') === before);
      limit('unlimited');
      await logitsOf(await load(), [1]);`,
      // Each thread's stack then takes a gigabyte of addresses.
      ['prlimit', `--stack=${2 ** 30}:`],
    ),
  );
});
