/**
 * An instruction set that the kernels are built for. All give the same bits.
 *
 * - `'avx2'`, and `'avxvnni'` where it comes with AVX-VNNI.
 * - `'avx512bw'` is AVX-512 without VNNI, and `'avx512'` has VNNI.
 * - `'neon'` needs Arm's dot-product instructions, and `'i8mm'` adds its matrix ones.
 */
export type Isa = 'scalar' | 'avx2' | 'avxvnni' | 'avx512bw' | 'avx512' | 'neon' | 'i8mm';
