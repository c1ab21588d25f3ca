import './emulator/use.cjs';
import type { ConformanceCheck } from '@tokenstep/core/testing';
import { describe, test } from 'vitest';

/** The emulator is built on Linux alone. */
export const describeEmulated = describe.runIf(process.platform === 'linux');

process.env.EMULATOR_SEED ??= process.env.TEST_SEED ?? '1';

export function testEmulated(checks: () => ConformanceCheck[]) {
  describeEmulated(`under the emulator, with seed ${process.env.EMULATOR_SEED}`, () => {
    for (const { name, run } of process.platform === 'linux' ? checks() : []) test(name, run);
  });
}
