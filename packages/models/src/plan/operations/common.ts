// What the definitions of operations share.
import * as field from '../fields';

export const MAX_SIZE = 1 << 24;
/** A position is rotated as a float32, which counts no further than this. */
export const MAX_POSITIONS = 1 << 24;

/** The sizes for which the kernels reserve room. The native code has them as `MaxHeadSize` and so on. */
export const KERNEL_LIMITS = {
  headSize: 576,
  keySize: 256,
  taps: 8,
  choices: 64,
  experts: 4096,
  hadamardSize: 8192,
  textRows: 8192,
  blocks: 2048,
  summarySize: 4096,
  lookBack: 1024,
};

/** A row of a recurrent state's matrix is padded to whole vectors of this many lanes. */
const LANES = 16;
export const inWholeVectors = (width: number): number => Math.ceil(width / LANES) * LANES;

export const factor = field.optional(field.float(1e6), 1);

/**
 * A function of each element. `'gelu'` is the tanh form, `'geluErf'` the one with the error function, and
 * `'quickGelu'` is `x * sigmoid(1.702 x)`.
 */
export type Activation = 'silu' | 'gelu' | 'relu' | 'sigmoid' | 'geluErf' | 'tanh' | 'quickGelu' | 'reluSquared';
