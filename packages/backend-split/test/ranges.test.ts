import { openModel, PlanCutter, weightBytes } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { SMOLLM2 } from '../../../test/support/sources';
import { readRoom, type Tenant } from '../src/driver/memory';
import { rangesByMemory } from '../src/driver/ranges';

const { plan, info } = await openModel(SMOLLM2);
const cutter = new PlanCutter(plan, info.contextLength);
const bytesOf = (indices: readonly number[]) =>
  indices.reduce((total, index) => total + weightBytes(plan.weights[index]), 0);
const layerBytes = bytesOf(cutter.weightsOf({ first: 0, end: 1 }));
const [gpu, host] = [true, false].map((isGpu) => (layers: number) => ({ isGpu, freeBytes: layers * layerBytes }));

test.each([
  ['machines share by their memory', [host(100), host(200)], [10, 20]],
  ['a GPU takes what it has room for', [gpu(16), host(1000)], [12, 18]],
  ['wherever it stands', [host(500), gpu(16), host(1000)], [6, 12, 12]],
  ['GPUs that have room for all leave the others idle', [gpu(100), host(1000), gpu(50)], [20, 0, 10]],
  ['GPUs alone take all, even without room', [gpu(4), gpu(8)], [10, 20]],
])('%s', (_, rooms, counts) => {
  expect(rangesByMemory(cutter, plan, rooms).map(({ first, end }) => end - first)).toEqual(counts);
});

test('a stage has only its own weights', () => {
  const middle = cutter.stage({ first: 10, end: 13 });
  expect(bytesOf(middle.weights)).toBe(3 * layerBytes);
  expect(middle.plan.entries.main.inputs).toEqual({ 'carried in': info.hiddenSize });
  expect(cutter.head().plan.weights.map(({ name }) => name)).toEqual([
    'model.norm.weight',
    'model.embed_tokens.weight',
  ]);
});

test('the room for the cache is that of the memory which would fill first', async () => {
  const tenant = (pool: Tenant['pool'], pageBytes: number) =>
    ({
      pool,
      map: { groups: [0] },
      sizes: { pageBytes: [pageBytes], stateBytes: 0 },
      weightBytes: 100,
    }) as never as Tenant;
  const pool = (freeBytes: number) => ({ isGpu: false, read: () => ({ freeBytes, totalBytes: 1000 }) });
  const [small, shared] = [pool(200), pool(450)];
  const room = await readRoom([tenant(small, 2), tenant(shared, 3), tenant(shared, 3)], {
    pageBytes: [8],
    stateBytes: 0,
  });
  expect(room).toEqual({ freeBytes: 450 / 0.75, totalBytes: 800 / 0.75 });
});
