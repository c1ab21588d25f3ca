#pragma once

#ifdef __CUDACC__
#define TS_INLINE __host__ __device__ __forceinline__
#define TS_UNROLL _Pragma("unroll")
#define TS_TABLE static __device__ const
#else
// The kernels are compiled once for each instruction set. A function that they share must leave no copy of its own,
// or the linker could hand the AVX-512 copy to a processor without AVX-512.
#define TS_INLINE inline __attribute__((always_inline))
// For loops over a tile, whose values must stay in registers.
#define TS_UNROLL _Pragma("GCC unroll 16")
// For an array that kernels read. The GPU's emulator has a place of its own for those.
#ifndef TS_TABLE
#define TS_TABLE inline constexpr
#endif
#endif
