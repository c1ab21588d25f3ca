// Named inputs and outputs, through an engine.
import assert from 'node:assert/strict';
import type { Chunk, Engine, RowRequest } from '@tokenstep/core/authoring';
import { checkPlan, openModel, type Plan } from '@tokenstep/models';
import type { NativeDevice } from '@tokenstep/native';
import { fixture } from '../../../../test/support/sources';
import { nativeEngine } from '../../../native/src/engine';

const TOKENS = [5, 9, 200, 31, 7];

async function withEngine<T>(device: NativeDevice, plan: Plan, use: (engine: Engine) => Promise<T>) {
  const program = await device.compile(plan);
  try {
    for (const index of plan.weights.keys()) await program.loadWeight(index);
    return await use(nativeEngine(program, plan));
  } finally {
    await program.dispose();
  }
}

const chunkOf = (page: number, outputs: RowRequest[], rest: Partial<Chunk> = {}): Chunk => {
  return { entry: 'main', tokens: TOKENS, position: 0, pages: [page], windows: [], outputs, ...rest };
};
const joined = (rows: (Float32Array | undefined)[]) => Float32Array.from(rows.flatMap((row) => [...(row ?? [])]));

/**
 * Cuts a model in two between its layers. The residual stream there, taken as a snapshot and given to the second half as
 * an input, must lead to the whole model's logits. Gives every value, for comparing devices.
 */
export async function assertHalvesMakeWhole(device: NativeDevice) {
  const { plan } = await openModel(fixture('tiny/qwen3'));
  const { operations } = plan.entries.main;
  const attentions = operations.flatMap(({ op }, index) => (op === 'attention' ? index : []));
  const cut = operations.findLastIndex(
    (operation, index) => index < attentions[1] && operation.op === 'norm' && operation.input === 'hidden',
  );
  const inputs = { hidden: plan.buffers.hidden };
  // The last two fall between operations that a GPU would otherwise fuse.
  const snapshots = {
    middle: { buffer: 'hidden', after: cut },
    normedMiddle: { buffer: 'normed', after: cut + 1 },
    unrotated: { buffer: 'key', after: attentions[1] - 1 },
  };
  const lens = { inputs, operations: operations.slice(-2), output: 'logits' };
  const whole = checkPlan({ ...plan, entries: { main: { operations, output: 'logits', snapshots }, lens } });
  const secondHalf = checkPlan({ ...plan, entries: { main: { ...lens, operations: operations.slice(cut) } } });

  const buffers = [...Object.keys(snapshots), 'hidden', 'key'];
  const everyRow = TOKENS.map(() => ({ logits: true }));
  const { expected, rows, fromLens } = await withEngine(device, whole, async (engine) => {
    const [expected] = await engine.run([chunkOf(0, everyRow)]);
    // Only the last row wants logits, and a chunk before it wants nothing, so the rows are far from their order.
    const wanted = TOKENS.map((_, row) => ({ logits: row === TOKENS.length - 1, buffers }));
    const [, rows] = await engine.run([chunkOf(1, []), chunkOf(2, wanted)]);
    const hidden = joined(rows.map((row) => row.buffers?.hidden));
    const [fromLens] = await engine.run([chunkOf(3, everyRow, { entry: 'lens', pages: [], inputs: { hidden } })]);
    await assert.rejects(engine.run([chunkOf(3, [{ logits: false, buffers: ['nothing'] }])]), /buffers/);
    await assert.rejects(engine.run([chunkOf(3, everyRow, { entry: 'lens' })]), { code: 'INVALID_ARGUMENT' });
    return { expected, rows, fromLens };
  });
  const middle = joined(rows.map((row) => row.buffers?.middle));
  const [, fromMiddle] = await withEngine(device, secondHalf, (engine) =>
    engine.run([
      chunkOf(0, [], { inputs: { hidden: middle.toReversed() } }),
      chunkOf(1, everyRow, { inputs: { hidden: middle } }),
    ]),
  );

  const logitsOf = (results: typeof expected) => results.map(({ logits }) => logits);
  assert.deepEqual(logitsOf(fromMiddle), logitsOf(expected));
  assert.deepEqual(logitsOf(fromLens), logitsOf(expected));
  assert.deepEqual(logitsOf(rows), [undefined, undefined, undefined, undefined, expected[4].logits]);
  assert.notDeepEqual(rows[4].buffers?.unrotated, rows[4].buffers?.key);
  return rows;
}
