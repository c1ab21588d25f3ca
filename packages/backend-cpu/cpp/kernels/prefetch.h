// The ways in which a kernel asks for memory before it reads it. An address may lie past the end of an array,
// which a prefetch allows and a pointer does not, so the arithmetic is on integers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "recipe/inline.h"

namespace tokenstep::cpu {

// The values are those of __builtin_prefetch.
enum class CacheLevel { First = 3, Second = 2 };

template <CacheLevel Level>
TS_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, int(Level));
}

// A prefetcher is called with each cache line that a kernel reads. This one suits a single run through memory.
template <int Distance, CacheLevel Into>
struct PrefetchAhead {
  static constexpr int Bytes = Distance;
  static constexpr CacheLevel Level = Into;

  TS_INLINE void operator()(const void* line) const { prefetch<Level>(reinterpret_cast<uintptr_t>(line) + Bytes); }
};

using PrefetchNear = PrefetchAhead<2048, CacheLevel::First>;
using PrefetchFar = PrefetchAhead<8192, CacheLevel::Second>;

// This one moves through other memory at a pace of its own. A kernel that reads the same weights several times can so
// fetch the next ones evenly, where otherwise its first pass would wait for memory and the rest would leave it idle.
template <CacheLevel Level>
struct PacedPrefetch {
  uintptr_t next;
  size_t step;

  TS_INLINE void operator()(const void*) {
    prefetch<Level>(next);
    next += step;
  }
};

}  // namespace tokenstep::cpu
