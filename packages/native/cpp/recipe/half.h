// The two 16-bit floats, converted as the hardware instructions convert them.
#pragma once

#include <bit>
#include <cstdint>

#include "recipe/inline.h"

namespace tokenstep {

enum class Half : uint16_t {};
enum class Bfloat : uint16_t {};

TS_INLINE float widen(float value) { return value; }

TS_INLINE float widen(Bfloat value) { return std::bit_cast<float>(uint32_t(value) << 16); }

TS_INLINE float widen(Half value) {
  const uint32_t sign = (uint32_t(value) & 0x8000) << 16, magnitude = uint32_t(value) & 0x7fff;
  const uint32_t subnormal = std::bit_cast<uint32_t>(float(int32_t(magnitude)) * 0x1p-24f);
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224 << 23 : 112 << 23);
  return std::bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : normal));
}

// Rounds to nearest, ties to even.
TS_INLINE Half toHalf(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
  if (magnitude > 0x7f800000) return Half(sign | 0x7e00);
  if (magnitude >= 0x47800000) return Half(sign | 0x7c00);
  // Below 2^-14, adding 0.5 leaves the count of 2^-24 in the low bits.
  if (magnitude < 0x38800000)
    return Half(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5f) & 0x7ff));
  return Half(sign | (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

}  // namespace tokenstep
