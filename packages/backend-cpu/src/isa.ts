/** An instruction set that the kernels are built for. `'avx512'` needs VNNI. All give the same bits. */
export type Isa = 'scalar' | 'avx2' | 'avx512';
