/**
 * An instruction set that the kernels are built for. `'avx512'` needs VNNI, and `'neon'` the dot-product instructions.
 * All give the same bits.
 */
export type Isa = 'scalar' | 'avx2' | 'avx512' | 'neon';
