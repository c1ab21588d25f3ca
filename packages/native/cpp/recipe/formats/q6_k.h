#pragma once

#include "recipe/formats/block.h"

namespace tokenstep {

// | 128 bytes: low 4 bits | 64 bytes: high 2 bits | 16 signed bytes: a factor for each group | scale: f16 |
//
// Each half of the block is four runs of 32 inputs. Runs 0 and 1 have the low nibbles of the half's 64 bytes, and runs
// 2 and 3 the high ones. Run r has bits 2r and 2r + 1 of the half's 32 bytes of high bits.
struct Q6_K {
  static constexpr const char* Name = "q6_k";
  static constexpr int Inputs = 256, Bytes = 210, Group = 16, MaxCode = 63, Zero = 32, Words = 52, Halves = 1;

  static TS_INLINE void split(const uint8_t* bytes, uint32_t* words, Half* halves) {
    std::memcpy(words, bytes, 208);
    std::memcpy(halves, bytes + 208, 2);
  }
  static TS_INLINE auto codes(const auto& block, int quad) {
    const int half = quad / 32, run = quad / 8 % 4;
    const auto low = block.word(half * 16 + quad % 16) >> run / 2 * 4 & 0x0f0f0f0f;
    const auto high = block.word(32 + half * 8 + quad % 8) >> run * 2 & 0x03030303;
    return low | high << 4;
  }
  static TS_INLINE auto scale(const auto& block, int group) {
    return block.half(0) * signedByte(block.word(48 + group / 4), group % 4);
  }
};

}  // namespace tokenstep
