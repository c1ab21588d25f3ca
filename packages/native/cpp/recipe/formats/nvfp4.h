#pragma once

#include "recipe/formats/mxfp4.h"
#include "recipe/formats/packed.h"

namespace tokenstep {

// | 4 bytes: each group's scale, an E4M3 float | 4 times 8 bytes: 4-bit floats, of inputs 0-7 in the low nibbles |
//
// Split, a scale has 5 bits of exponent in place of its sign, so that none is subnormal.
struct NVFP4 {
  static constexpr const char* Name = "nvfp4";
  static constexpr int Inputs = 64, Bytes = 36, Group = 16, MaxCode = 24, Zero = 12, Words = 9, Halves = 0;

  // Bits 20 to 27 of the scale times 2^-117, as a float32. llama.cpp takes the NaN as zero.
  static TS_INLINE int normalised(int scale) {
    if (scale == 0 || scale == 0x7f) return 0;
    const int bits = scale & 0x7f;
    return bits >= 8 ? bits + (3 << 3) : int(toBits(float(bits) * 0x1p-126f) >> 20);
  }
  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half*) {
    Packed<4>::fill(words, 16, [=](int quad) { return readLayered<4, 8>(bytes + 4, quad); });
    words[8] = quadOf(0, normalised(bytes[0]), normalised(bytes[1]), normalised(bytes[2]), normalised(bytes[3]));
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return MXFP4::levels(Packed<4>::codes(block, quad)); }
  // The levels are doubled.
  static TS_INLINE auto scale(const auto& block, int group) {
    const auto tiny = fromBits(block.word(8) >> 8 * group << 20 & 0x0ff00000);
    return tiny * decltype(tiny)(0x1p116f);
  }
};

}  // namespace tokenstep
