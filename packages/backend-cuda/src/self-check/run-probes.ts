import { createHash } from 'node:crypto';
import type { NativeDevice } from '@tokenstep/native';
import { probePlan, TOKENS, WIDTH } from './probes';

/** Rows for each family of matrix kernels. The last are in a second span of attention, and replay a journal. */
const STEPS = [128, 3, 1];

export interface ProbeResults {
  /** For each probe, a hash of its part of those rows. */
  readonly hashes: Record<string, string>;
  /** The last row of each step, and the scan that the device made of it. */
  readonly rows: { readonly logits: Float32Array; readonly scan: Float64Array }[];
}

export const SCAN = { topK: 3, sums: true };

export async function runProbes(device: NativeDevice, names: readonly string[]): Promise<ProbeResults> {
  const plan = probePlan(names);
  const program = await device.compile(plan);
  try {
    await Promise.all(plan.weights.map((_, index) => program.loadWeight(index)));
    const rows: ProbeResults['rows'] = [];
    let position = 0;
    for (const [step, length] of STEPS.entries()) {
      const tokens = Int32Array.from({ length }, (_, row) => (7 * (position + row) + step) % TOKENS);
      const pages = Int32Array.from({ length: Math.ceil((position + length) / program.pageTokens) }, (_, page) => page);
      const state = {
        from: step > 0 ? step - 1 : undefined,
        replay: step > 1 ? STEPS[step - 1] : 0,
        to: step,
        journal: step > 0,
      };
      const logits = new Float32Array(names.length * WIDTH);
      // Every row has an output, or the kernels after the last state would run on one row only.
      const outputs = Array.from(tokens, (_, row) => (row === length - 1 ? { logits, scan: SCAN } : {}));
      const { scans } = await program.run({
        entry: 'main',
        chunks: [{ tokens, position, pages: [{ pages }], state, outputs }],
      });
      rows.push({ logits, scan: scans[0] });
      position += length;
    }
    const hashOf = (probe: number): string =>
      rows
        .reduce(
          (hash, { logits }) => hash.update(logits.subarray(probe * WIDTH, (probe + 1) * WIDTH)),
          createHash('sha256'),
        )
        .digest('hex')
        .slice(0, 16);
    return { rows, hashes: Object.fromEntries(names.map((name, probe) => [name, hashOf(probe)])) };
  } finally {
    await program.dispose();
  }
}
