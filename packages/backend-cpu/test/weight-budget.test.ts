import {
  chmodSync,
  copyFileSync,
  openSync,
  closeSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import type { LoadOptions } from '@tokenstep/core';
import { conformanceSuite } from '@tokenstep/core/testing';
import { openModel } from '@tokenstep/models';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { placeWeights } from '../../native/src/placement';

const TOKENS = Array.from({ length: 70 }, (_, index) => (index * 37) % 340);
const MOE = fixture('tiny/qwen4moe.gguf');

let cacheHome: string;
beforeEach(() => void vi.stubEnv('XDG_CACHE_HOME', (cacheHome = scratchFolder())));
afterEach(() => void vi.unstubAllEnvs());

async function loadLeast(source: string, options: LoadOptions = {}, more = 0) {
  const { leastWeightBytes = NaN } = (await openModel(source, options)).info;
  return cpu().load(source, { ...options, weightBudget: leastWeightBytes + more });
}

test.each<[string, LoadOptions?]>([
  ['qwen4moe'],
  ['qwen4moe.gguf', { quantize: 'q4_0', mtp: true }],
  ['qwen3moe'],
  ['qwen35moe-rotated.gguf'],
  ['gemma4'],
  ['gemma4moe.gguf'],
  ['gptoss'],
  ['gptoss-mxfp4'],
  ['deepseek3-fp8'],
  ['nemotronhmoe.gguf'],
  ['granitehybrid'],
  ['lfm2moe'],
  ['gpt2'],
])("%s has the same bits and fingerprint with room for one layer's experts", async (name, options) => {
  await using whole = await cpu().load(fixture(`tiny/${name}`), options);
  await using model = await loadLeast(fixture(`tiny/${name}`), options);
  expect(model.info).toEqual(whole.info);
  const expected = (await allLogits(whole, TOKENS)).map(bitsOf);
  expect((await allLogits(model, TOKENS)).map(bitsOf)).toEqual(expected);
  using sequence = model.createSequence({ sharePrefix: false });
  for (const [row, token] of TOKENS.slice(0, 20).entries()) {
    await sequence.step([token]);
    sequence.commit();
    expect(bitsOf(sequence.logits())).toEqual(expected[row]);
  }
  expect(whole.counters().weightReads).toEqual({ hits: 0, misses: 0, bytes: 0, waitMs: 0 });
  // A model with a single layer of experts and tied tables may already be at its least.
  expect(model.counters().weightReads.bytes > 0).toBe(model.info.leastWeightBytes !== model.info.weightBytes);
});

describe('on the least budget', () => {
  for (const check of conformanceSuite(() => loadLeast(MOE), 1)) test(check.name, check.run);
});

test('a batch reads each expert once, and a larger cache keeps more of them', async () => {
  const [layers, matrices, matrixBytes] = [3, 6 * 3, 32 * 32 * 2];
  const misses = [];
  for (const more of [0, 1, 1.9]) {
    await using model = await loadLeast(MOE, {}, more * matrices * matrixBytes);
    using sequence = model.createSequence();
    await sequence.step(TOKENS.slice(0, 16), { logits: 'all' });
    const prefill = model.counters().weightReads;
    expect(prefill.hits).toBe(0);
    expect(prefill.misses).toBeLessThanOrEqual(layers * matrices);
    // Each token also reads its own row, and four rows of n-grams.
    expect(prefill.bytes).toBe(prefill.misses * matrixBytes + 16 * 2 * (32 + 4 * 8));
    expect(prefill.waitMs).toBeGreaterThan(0);

    model.resetCounters();
    for (const token of TOKENS) {
      sequence.commit();
      await sequence.step([token]);
    }
    const decode = model.counters().weightReads;
    expect(decode.hits + decode.misses).toBe(TOKENS.length * layers * 2 * 3);
    misses.push(decode.misses);
  }
  expect(misses[0]).toBeGreaterThan(misses[1]);
  expect(misses[1]).toBeGreaterThan(misses[2]);
});

test('a budget that is too small says what is needed', async () => {
  const { leastWeightBytes } = (await openModel(MOE)).info;
  await expectError(loadLeast(MOE, {}, -1), 'OUT_OF_MEMORY', `at least ${leastWeightBytes}`);
  await expectError(cpu().load(MOE, { weightBudget: NaN }), 'INVALID_ARGUMENT', 'weightBudget');
});

test('by default, the tables leave memory first and then the experts', async () => {
  const { plan, info } = await openModel(MOE);
  const onDisk = (room: Parameters<typeof placeWeights>[1]) =>
    [...placeWeights(plan, room).onDisk].map((index) => plan.weights[index].name).sort();
  const tables = ['per_layer_token_embd.weight', 'token_embd.weight'];
  expect(onDisk({ hostBytes: 2 * info.weightBytes })).toEqual([]);
  expect(onDisk({ hostBytes: 1.1 * info.weightBytes })).toEqual(tables);
  expect(onDisk({ hostBytes: 1 }).filter((name) => !name.includes('_exps'))).toEqual(tables);
  expect(onDisk({ hostBytes: 1 })).toHaveLength(tables.length + 3 * 3);

  // A device keeps the first layers that fit.
  const device = { bytes: 1 };
  const { onDisk: offDevice } = placeWeights(plan, { hostBytes: 1e9, device }, Number(info.leastWeightBytes) + 40_000);
  const layers = [...offDevice].map((index) => plan.weights[index].name.split('.', 2).join('.'));
  expect(new Set(layers)).toEqual(new Set(['token_embd.weight', 'blk.2', 'blk.1']));
});

describe('the checksums of weights on disk', () => {
  const cacheFiles = () => {
    const folder = join(cacheHome, 'tokenstep/checksums');
    return readdirSync(folder).map((name) => join(folder, name));
  };
  async function fingerprintOf(path: string, options?: LoadOptions) {
    await using model = await loadLeast(path, options);
    return model.info.fingerprint;
  }

  test('are not read again, unless the file has changed', async () => {
    const path = scratchFile('a.gguf', readFileSync(MOE));
    const fingerprint = await fingerprintOf(path);
    const [cache] = cacheFiles();
    // Only a load that trusts the cache could give another fingerprint now.
    writeFileSync(cache, readFileSync(cache, 'utf8').replace(/ \d+\n/, ' 1\n'));
    expect(await fingerprintOf(path)).not.toBe(fingerprint);
    copyFileSync(MOE, path);
    expect(await fingerprintOf(path)).toBe(fingerprint);
    expect(await fingerprintOf(path, { quantize: 'q8_0' })).not.toBe(fingerprint);
  });

  test('are computed when the cache is cut short or cannot be written', async () => {
    const fingerprint = await fingerprintOf(MOE);
    const [cache] = cacheFiles();
    truncateSync(cache, statSync(cache).size - 3);
    expect(await fingerprintOf(MOE)).toBe(fingerprint);
    vi.stubEnv('XDG_CACHE_HOME', cache);
    expect(await fingerprintOf(MOE)).toBe(fingerprint);
  });
});

// Windows lets nothing change a file that is open.
describe.skipIf(process.platform === 'win32').each<[string, (path: string) => void]>([
  ['cut short', (path) => truncateSync(path, 1000)],
  ['removed', (path) => rmSync(path)],
  ['made unreadable', (path) => chmodSync(path, 0)],
  ['replaced', (path) => renameSync(scratchFile('b.gguf', Buffer.alloc(statSync(path).size)), path)],
  [
    'rewritten with its size and its time kept',
    (path) => {
      const { size, atime, mtime } = statSync(path);
      const file = openSync(path, 'r+');
      writeSync(file, Buffer.alloc(size, 1));
      closeSync(file);
      utimesSync(path, atime, mtime);
    },
  ],
])('a file that is %s after the load', (_, spoil) => {
  // The first has only a table on disk, and the second only experts.
  test.each(['gemma4', 'gemma4moe'])('fails the steps of %s, and loses nothing', async (name) => {
    const path = scratchFile('a.gguf', readFileSync(fixture(`tiny/${name}.gguf`)));
    await using model = await loadLeast(path);
    using sequence = model.createSequence();
    await sequence.step(TOKENS.slice(0, 1));
    sequence.commit();
    spoil(path);
    for (let attempt = 0; attempt < 2; attempt++)
      await expectError(sequence.step(TOKENS), 'INVALID_MODEL', 'has changed or cannot be read');
    expect(sequence.tokens).toEqual(TOKENS.slice(0, 1));
  });

  test('does nothing to a model that fits', async () => {
    const path = scratchFile('a.gguf', readFileSync(MOE));
    await using model = await cpu().load(path);
    await using reference = await cpu().load(MOE);
    spoil(path);
    expect((await allLogits(model, TOKENS)).map(bitsOf)).toEqual((await allLogits(reference, TOKENS)).map(bitsOf));
  });
});
