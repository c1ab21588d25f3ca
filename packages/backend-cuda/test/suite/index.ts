// The checks that need a GPU, for any runner: vitest gives them the emulator, and `npm run test:gpu` the real thing.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import type { Backend, LoadOptions, Model } from '@tokenstep/core';
import { conformanceSuite, type ConformanceCheck } from '@tokenstep/core/testing';
import { FORMATS, randomLlama, type RandomShape } from '../../../../test/support/random-model';
import { ARCHITECTURES, fixture } from '../../../../test/support/sources';
import { assertSameRows, tokensFor } from './same-rows';

const SHAPES: Record<string, RandomShape> = {
  'floats in odd sizes': { hidden: 261, feedForward: 77, heads: 7, keyHeads: 1, headSize: 10, formats: ['f32', 'f16', 'bf16'] },
  'rows that are not whole pieces': { hidden: 288, feedForward: 96, heads: 2, keyHeads: 2, headSize: 80, formats: ['q8_0', 'q4_0', 'q4_1'] },
  'wide heads': { hidden: 32, feedForward: 32, heads: 2, keyHeads: 1, headSize: 288, formats: ['q8_0'] },
  'many query heads': { hidden: 32, feedForward: 32, heads: 20, keyHeads: 2, headSize: 8, formats: ['q4_0'] },
  'the first formats at once': { hidden: 256, feedForward: 512, heads: 4, keyHeads: 2, headSize: 64, formats: FORMATS.slice(0, 11) },
  'the other formats at once': { hidden: 256, feedForward: 512, heads: 4, keyHeads: 2, headSize: 64, formats: FORMATS.slice(11) },
};

async function withFile(bytes: Uint8Array, use: (path: string) => Promise<void>) {
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
  try {
    writeFileSync(join(folder, 'a.gguf'), bytes);
    await use(join(folder, 'a.gguf'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export function gpuSuite(gpu: Backend): ConformanceCheck[] {
  const onBoth = async (source: string, use: (model: Model, reference: Model) => Promise<void>, options?: LoadOptions) => {
    await using model = await gpu.load(source, options);
    await using reference = await cpu({ threads: 2 }).load(source, options);
    assert.deepEqual(model.info, reference.info);
    await use(model, reference);
  };
  const quantized = (index: number) => ({ quantize: ([undefined, 'q8_0', 'q4_0'] as const)[index % 3] });

  return [
    ...ARCHITECTURES.map((name, index) => ({
      name: `${name} has the CPU's bits`,
      run: () => onBoth(fixture(`tiny/${name}`), assertSameRows, quantized(index + 1)),
    })),
    ...Object.entries(SHAPES).map(([name, shape]) => ({
      name: `a model of ${name} has the CPU's bits`,
      run: async () => withFile(await randomLlama(shape), (path) => onBoth(path, assertSameRows)),
    })),
    ...ARCHITECTURES.flatMap((name, index) =>
      conformanceSuite(() => gpu.load(fixture(`tiny/${name}`), quantized(index)), index).map((check) => ({
        ...check,
        name: `${name}: ${check.name}`,
      })),
    ),
  ];
}
