import { expect, test } from 'vitest';
import { FORMATS } from '../../../test/support/random-model';
import { loadAddon } from '../../backend-cpu/src/addon';
import { OPERATION_NAMES, WIDTH } from '../src/self-check/probes';
import { runProbes } from '../src/self-check/run-probes';

const NAMES = [...OPERATION_NAMES, ...FORMATS];
const scalar = () => loadAddon().createDevice(0, 1);

// After a change to a recipe or a probe, `npx vitest run self-check --update` writes the file again.
test("the stored hashes are the scalar build's, of values that say something", async () => {
  const { hashes, rows } = await runProbes(scalar(), NAMES);
  for (const [probe, name] of NAMES.entries()) {
    const values = rows.flatMap(({ logits }) => [...logits.subarray(probe * WIDTH, (probe + 1) * WIDTH)]);
    expect(values.every(Number.isFinite), name).toBe(true);
    expect(new Set(values).size, name).toBeGreaterThan(WIDTH);
  }
  await expect(`${JSON.stringify(hashes, null, 2)}\n`).toMatchFileSnapshot('../src/self-check/scalar-hashes.json');
});

test('a probe gives the same alone as among the others', async () => {
  const { hashes } = await runProbes(scalar(), NAMES);
  for (const name of NAMES) expect((await runProbes(scalar(), [name])).hashes).toEqual({ [name]: hashes[name] });
});
