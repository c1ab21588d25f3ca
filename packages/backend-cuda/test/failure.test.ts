import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { cpu } from '@tokenstep/backend-cpu';
import { cuda, probeCuda } from '@tokenstep/backend-cuda';
import { afterEach, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { allLogits } from '../../../test/support/logits';
import { fixture } from '../../../test/support/sources';
import { describeEmulated } from './emulated';

const LLAMA = fixture('tiny/llama');
const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const emulate = (name: string, value?: number) => vi.stubEnv(`EMULATOR_${name}`, value?.toString());
afterEach(() => vi.unstubAllEnvs());

test('without a GPU, the package imports and the probe says why, whether or not the real addon is built', () => {
  const script = `console.log(require('@tokenstep/backend-cuda').probeCuda().error.message)`;
  const env = { ...process.env, CUDA_VISIBLE_DEVICES: '' };
  const { stdout } = spawnSync(process.execPath, ['-e', script], { encoding: 'utf8', env, cwd: beside('.') });
  expect(stdout).toMatch(existsSync(beside('../build/tokenstep-cuda.node')) ? /NVIDIA driver/ : /npm run build:cuda/);
});

describeEmulated('under the emulator', () => {
  test.each([
    ['DRIVER', 0, /No NVIDIA driver was found: install one/],
    ['DRIVER', 12040, /supports CUDA 12.4 and this backend needs 12.8: update the driver/],
    ['DEVICES', 0, /sees no GPU/],
    ['CAPABILITY', 61, /compute capability 6.1: use a GPU of 7.5 or later/],
  ])('%s = %i is named', async (name, value, message) => {
    emulate(name, value);
    expect(probeCuda()).toMatchObject({ available: false, error: { code: 'BACKEND_UNAVAILABLE' } });
    await expectError(() => cuda(), 'BACKEND_UNAVAILABLE', message);
  });

  test('a device is chosen by its index', async () => {
    emulate('DEVICES', 2);
    expect(probeCuda()).toMatchObject({
      available: true,
      driverVersion: '12.8',
      devices: [{ index: 0 }, { index: 1 }],
    });
    expect(cuda({ device: 1 }).device).toMatchObject({ index: 1, computeCapability: '9.0' });
    await expectError(() => cuda({ device: 2 }), 'BACKEND_UNAVAILABLE', /no GPU 2: set device to one of 0 \(.+\), 1 /);
    await expectError(() => cuda({ device: -1 }), 'INVALID_ARGUMENT');
  });

  test('a GPU whose kernels cannot overlap gives the same rows', async () => {
    emulate('CAPABILITY', 75);
    await using model = await cuda().load(LLAMA);
    await using reference = await cpu().load(LLAMA);
    expect(await allLogits(model, [1, 2, 3])).toEqual(await allLogits(reference, [1, 2, 3]));
  });

  test('the self-check refuses a GPU that gets a sum wrong, every time', async () => {
    emulate('FAULTY_TENSOR', 1);
    const gpu = cuda();
    for (let turn = 0; turn < 2; turn++) {
      await expectError(gpu.load(LLAMA, { quantize: 'q4_0' }), 'BACKEND_MISMATCH', /Emulated GPU .* for q8_0, q4_0:/);
    }
  });

  test('weights that do not fit are refused with both sizes', async () => {
    const gpu = cuda();
    await (await gpu.load(LLAMA)).dispose();
    emulate('MEMORY', 1000);
    await expectError(gpu.load(LLAMA), 'OUT_OF_MEMORY', /weights need 1 MiB and the GPU has 0 MiB free/);
  });

  test('a load frees what it took, whichever allocation fails', async () => {
    const gpu = cuda();
    await (await gpu.load(LLAMA)).dispose();
    // A leak of even one allocation in each attempt would keep the limit out of reach.
    const fewestThatLoad = async () => {
      for (let allowed = 0; allowed < 50; allowed++) {
        emulate('ALLOCATIONS', allowed);
        const model = await gpu.load(LLAMA).catch((error) => void expect(error.code).toBe('OUT_OF_MEMORY'));
        if (model) return model.dispose().then(() => allowed);
      }
    };
    const fewest = await fewestThatLoad();
    expect(fewest).toBeGreaterThan(10);
    expect(await fewestThatLoad()).toBe(fewest);
  });

  test('a step allocates only when the cache outgrows its arenas, and if that fails it can be tried again', async () => {
    await using model = await cuda().load(LLAMA);
    await using reference = await cpu().load(LLAMA);
    const sequence = model.createSequence();
    emulate('ALLOCATIONS', 0);
    await expectError(sequence.step([1, 2]), 'OUT_OF_MEMORY', /cacheBytes/);
    emulate('ALLOCATIONS');
    await sequence.step([1, 2]);
    sequence.commit();
    emulate('ALLOCATIONS', 0);
    await sequence.step(Array(70).fill(3), { reductions: { topK: 9 } });
    expect(sequence.logits()).toEqual((await allLogits(reference, [1, 2, ...Array(70).fill(3)]))[71]);
  });
});
