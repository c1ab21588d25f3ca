// The kernels among which a load chooses, and the choosing.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import type { Model } from '@tokenstep/core';
import type { NativeDevice } from '@tokenstep/native';
import { allLogits, bitsOf } from '../../../../test/support/logits';
import { EVERY_MATMUL, loadPlan, TUNABLE } from './plans';
import { assertSameRows } from './same-rows';
import { withFile } from './with-file';

async function withVariable<T>(name: string, value: string | number, use: () => Promise<T>) {
  process.env[name] = String(value);
  try {
    return await use();
  } finally {
    Reflect.deleteProperty(process.env, name);
  }
}

const withCandidate = <T>(number: number, use: () => Promise<T>) =>
  withVariable('TOKENSTEP_CUDA_CANDIDATE', number, use);

/** Every odd candidate has it. */
export const withTiledAttention = (use: () => Promise<void>) => withCandidate(1, use);

export async function assertEveryCandidate(gpu: NativeDevice, cpu: NativeDevice) {
  const refusal = await withCandidate(999, () => loadPlan(gpu, TUNABLE)).then(String, String);
  const last = Number(/TOKENSTEP_CUDA_CANDIDATE must be from 0 to (\d+)/.exec(refusal)?.[1]);
  assert.ok(last > 10, refusal);

  async function hashes(model: Model) {
    const all = [];
    for (const rows of [1, 3, 43]) {
      const tokens = Array.from({ length: rows }, (_, row) => row % 11);
      all.push((await allLogits(model, tokens)).map(bitsOf));
    }
    return all;
  }
  await using reference = await loadPlan(cpu, EVERY_MATMUL);
  assert.ok((await allLogits(reference, [1, 2])).every((row) => row.every(Number.isFinite)));
  const expected = await hashes(reference);
  for (let number = 0; number <= last; number++) {
    await using model = await withCandidate(number, () => loadPlan(gpu, EVERY_MATMUL));
    assert.deepEqual(await hashes(model), expected, `candidate ${number}`);
  }
}

/** The races compare every candidate with the plain kernel, on up to a whole batch of rows. */
export async function assertTunedPlan(gpu: NativeDevice, cpu: NativeDevice) {
  await withFile(new Uint8Array(), async (path) => {
    await using model = await withVariable('TOKENSTEP_CUDA_TIMINGS', path, () => loadPlan(gpu, TUNABLE));
    await using reference = await loadPlan(cpu, TUNABLE);
    await assertSameRows(model, reference);
    const report = readFileSync(path, 'utf8');
    assert.doesNotMatch(report, /wrong/);
    for (const line of ['1\tPrefetch', '2\tFew rows', '32\tStaged', '256\tTiles', '256\tAttention by tiles'])
      assert.ok(report.includes(`\t${line}`), line);
  });
}
