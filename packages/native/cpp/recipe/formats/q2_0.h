#pragma once

#include "recipe/formats/packed.h"

namespace tokenstep {

// | scale: f16 | a 2-bit code for each input |
template <int BlockInputs>
struct TwoBitLayout {
  static constexpr int Inputs = BlockInputs, Bytes = 2 + Inputs / 4, Group = 32, MaxCode = 3, Zero = 1;
  static constexpr int Words = Inputs / 16, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(halves, bytes, 2);
    Packed<2>::fill(words, Inputs / 4, [=](int quad) { return readSerial<2>(bytes + 2, quad); });
  }
  static TS_INLINE auto codes(const auto& block, int quad) { return Packed<2>::codes(block, quad); }
  static TS_INLINE auto scale(const auto& block, int) { return block.half(0); }
};

struct Q2_0 : TwoBitLayout<64> {
  static constexpr const char* Name = "q2_0";
};

struct PQ2_0 : TwoBitLayout<128> {
  static constexpr const char* Name = "pq2_0";
};

}  // namespace tokenstep
