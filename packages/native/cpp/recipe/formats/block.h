// What a quantised format is. A row is a list of blocks, a block is one or more groups, and in a group
//
//   weight = scale * (code - Zero) + offset
//
// A format is a struct with:
//
//   Name, Inputs, Bytes    a block as a file has it
//   Group                  the inputs that share a scale: 16 or 32
//   MaxCode, Zero          codes are unsigned bytes up to MaxCode
//   Words, Halves, split   the same block as 32-bit words and float16 values, in any arrangement that is quick to read
//   codes(block, quad)     the codes of inputs 4 * quad to 4 * quad + 3, one in each byte of a word
//   scale(block, group)
//   offset(block, group)   optional
//   encode(values, bytes)  optional: lets weights be converted to this format at load
//
// `block` is anything with word(i) and half(i). It is one block below, and the blocks of 16 rows at once in the CPU
// kernels, so one definition serves both. The k-quants are blocks of many groups, and 1-bit and ternary types have a
// small MaxCode and a `split` that spreads their bits over the bytes. A row need only be whole blocks.
#pragma once

#include <cstdint>
#include <cstring>

#include "recipe/half.h"

namespace tokenstep {

// One block after `split`. Its words, and its halves, are `stride` apart.
struct SplitBlock {
  const uint32_t* words;
  const Half* halves;
  int stride;

  TS_INLINE uint32_t word(int index) const { return words[index * stride]; }
  TS_INLINE float half(int index) const { return widen(halves[index * stride]); }
};

template <class Format>
concept HasOffset = requires(SplitBlock block) { Format::offset(block, 0); };

TS_INLINE float signedByte(uint32_t word, int index) { return int8_t(word >> 8 * index); }

template <class Format>
TS_INLINE void decodeBlock(SplitBlock block, float* values) {
  for (int input = 0; input < Format::Inputs; input++) {
    const int code = Format::codes(block, input / 4) >> input % 4 * 8 & 0xff, group = input / Format::Group;
    values[input] = Format::scale(block, group) * float(code - Format::Zero);
    if constexpr (HasOffset<Format>) values[input] += Format::offset(block, group);
  }
}

}  // namespace tokenstep
