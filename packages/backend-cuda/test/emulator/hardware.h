// Stands in for cpp/hardware/hardware.h, which says what each of these does.
#pragma once

#include <cuda_runtime.h>

#include "recipe/half.h"

#define TS_DEVICE inline

// Unrolling would only make the build slow.
#undef TS_UNROLL
#define TS_UNROLL

namespace emulator {

__attribute__((const)) void* sharedMemory();
void awaitEarlierKernels();
void checkPrefetch(const void* first, int bytes);
void startCopy(void* to, const void* from);
void endCopyGroup();
void awaitCopies(int groupsLeft);
void loadFragments(uint32_t (&fragments)[4], const void* row);
// Rows of `words` times 16 bytes.
void multiplyFragments(int (&sums)[4], int words, const uint32_t* rows, const uint32_t* other);
int dotQuad(uint32_t codes, uint32_t inputs);

}  // namespace emulator

namespace tokenstep::cuda {

using emulator::awaitEarlierKernels, emulator::loadFragments;
using emulator::startCopy, emulator::endCopyGroup, emulator::awaitCopies;

template <class T>
T* sharedMemory() {
  return static_cast<T*>(emulator::sharedMemory());
}

inline void allowNextKernel() {}
inline void prefetch(const void* first, int bytes) { emulator::checkPrefetch(first, bytes); }
inline uint4 loadOnce(const uint4* from, bool exists) { return exists ? *from : uint4{}; }
inline unsigned freshLane() { return emulator::threadIndex().x % 32; }
inline float widenHalf(uint32_t word, int index) { return widen(Half(word >> 16 * index)); }
inline int dotQuad(uint32_t codes, uint32_t inputs, int sum) { return sum + emulator::dotQuad(codes, inputs); }

inline void multiplyFragments(int (&sums)[4], uint32_t upper, uint32_t lower, uint32_t other) {
  const uint32_t rows[] = {upper, lower};
  emulator::multiplyFragments(sums, 1, rows, &other);
}

inline void multiplyFragments(int (&sums)[4], const uint32_t (&rows)[4], uint32_t first, uint32_t second) {
  const uint32_t other[] = {first, second};
  emulator::multiplyFragments(sums, 2, rows, other);
}

}  // namespace tokenstep::cuda
