// The instructions that plain CUDA C++ cannot spell. The emulator has a header of the same name in their place.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#define TS_DEVICE __device__ __forceinline__

namespace tokenstep::cuda {

// The block's shared memory, whose size the launch gives.
template <class T>
TS_DEVICE T* sharedMemory() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(memory);
}

// From sm_90, kernels overlap: one may start as soon as the one before has called `allowNextKernel`. Until it calls
// `awaitEarlierKernels` it must write nothing, and read only weights and the batch's rows. Every thread that does
// anything else calls it, and at least one in each launch, since the kernel after relies on that wait too.
TS_DEVICE void allowNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TS_DEVICE void awaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Asks for memory to be brought into L2. Both arguments are multiples of 16.
TS_DEVICE void prefetch(const void* first, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

// For weights, which no kernel writes. They skip L1 and are the first to leave L2, where they would otherwise push out
// the activations and the code that every layer needs. What does not exist is zeros.
TS_DEVICE uint4 loadOnce(const uint4* from, bool exists) {
  uint4 words = {};
#if __CUDA_ARCH__ >= 800
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm("{ .reg .pred exists; setp.ne.u32 exists, %6, 0;"
      "@exists ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5; }"
      : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
      : "l"(from), "l"(policy), "r"(uint32_t(exists)));
#else
  if (exists) words = __ldg(from);
#endif
  return words;
}

// Starts a copy of 16 bytes into shared memory. A thread's copies form groups, each closed by `endCopyGroup`, and
// `awaitCopies` waits for all but the last few groups, which are at most 3. Before sm_80, a copy is made at once.
TS_DEVICE void startCopy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(uint32_t(__cvta_generic_to_shared(to))), "l"(from));
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}

TS_DEVICE void endCopyGroup() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

TS_DEVICE void awaitCopies(int groupsLeft) {
#if __CUDA_ARCH__ >= 800
  if (groupsLeft == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (groupsLeft == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  if (groupsLeft == 2) asm volatile("cp.async.wait_group 2;" ::: "memory");
  if (groupsLeft == 3) asm volatile("cp.async.wait_group 3;" ::: "memory");
#endif
}

// The thread's number in its warp, read anew. The compiler then cannot move what depends on it out of a loop, where it
// would take up registers.
TS_DEVICE unsigned freshLane() {
  unsigned lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane % 32;
}

// Half `index` of a word, as `widen` gives it.
TS_DEVICE float widenHalf(uint32_t word, int index) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(uint16_t(word >> 16 * index)));
  return value;
}

// `sum` plus the products of four unsigned and four signed bytes.
TS_DEVICE int dotQuad(uint32_t codes, uint32_t inputs, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(inputs));
  return sum;
}

// A warp reads four matrices of 8 rows by 16 bytes from shared memory. Lane 8m + r names row r of matrix m, and lane
// 4r + w receives word w of row r of each.
TS_DEVICE void loadFragments(uint32_t (&fragments)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(uint32_t(__cvta_generic_to_shared(row)))
               : "memory");
}

// A warp multiplies 16 rows of signed bytes (fragments `upper` and `lower`) by 8 (fragment `other`) on the tensor
// cores. Lane 4r + w adds to sums 0 and 1 the products of row r with rows 2w and 2w + 1 of `other`, and to sums 2 and 3
// those of row r + 8.
TS_DEVICE void multiplyFragments(int (&sums)[4], uint32_t upper, uint32_t lower, uint32_t other) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper), "r"(lower), "r"(other));
#else
  asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%4}, {%6}, {%0, %1};"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%5}, {%6}, {%2, %3};"
      : "+&r"(sums[0]), "+&r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper), "r"(lower), "r"(other));
#endif
}

// The same for rows of 32 bytes: `rows` is upper and lower of the first 16, then of the second.
TS_DEVICE void multiplyFragments(int (&sums)[4], const uint32_t (&rows)[4], uint32_t first, uint32_t second) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "r"(first), "r"(second));
#else
  multiplyFragments(sums, rows[0], rows[1], first);
  multiplyFragments(sums, rows[2], rows[3], second);
#endif
}

}  // namespace tokenstep::cuda
