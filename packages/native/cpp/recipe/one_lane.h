// A lone float as the `F` of math.h, which is what a GPU thread computes with.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "recipe/inline.h"

namespace tokenstep {

// With a NaN or two zeros, both give `b`, as x86 does.
TS_INLINE float max(float a, float b) { return a > b ? a : b; }
TS_INLINE float min(float a, float b) { return a < b ? a : b; }

TS_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
TS_INLINE float zeroWhereLess(float a, float b, float value) { return a < b ? 0 : value; }
TS_INLINE uint32_t toBits(float a) { return std::bit_cast<uint32_t>(a); }
TS_INLINE float fromBits(uint32_t a) { return std::bit_cast<float>(a); }

}  // namespace tokenstep
