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
//   entry(block, quad)     optional: what an even quad shares with the next, which `codes` then takes as well
//   scale(block, group)
//   offset(block, group)   optional
//   encode(values, bytes)  optional: lets weights be converted to this format at load
//
// `block` is anything with word(i) and half(i). It is one block below, and the blocks of 16 rows at once in the CPU
// kernels, so one definition serves both. The GPU keeps a block in registers, so which word is read depends only on the
// quad or the group. Inputs divides 256, code - Zero is a signed byte, and a block of zero words and halves has a
// finite scale and offset. A row need only be whole blocks.
#pragma once

#include <cstdint>
#include <cstring>

#include "recipe/half.h"
#include "recipe/one_lane.h"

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

template <class Format>
concept HasEntries = requires(SplitBlock block) { Format::entry(block, 0); };

template <class Format>
TS_INLINE uint32_t codesOf(const auto& block, int quad) {
  if constexpr (HasEntries<Format>) {
    return Format::codes(block, quad, Format::entry(block, quad));
  } else {
    return Format::codes(block, quad);
  }
}

constexpr uint32_t EachByte = 0x01010101;

TS_INLINE uint32_t quadOf(int zero, int a, int b, int c, int d) {
  return uint32_t(zero + a) | uint32_t(zero + b) << 8 | uint32_t(zero + c) << 16 | uint32_t(zero + d) << 24;
}

TS_INLINE uint32_t powerOfThree(int digit) { return uint32_t(0x511b090301ull >> 8 * digit) & 0xff; }

// On what it reads from a block, a format may use shifts, by a number or by another word, masks, toBits, fromBits and
// the next four functions. Each vector layer has them too.

TS_INLINE float signedByte(uint32_t word, int index) { return int8_t(word >> 8 * index); }

// The entry of a codebook whose index is `Bits` bits of a block, from bit `shift` of a word and perhaps into the next.
// No index reaches into a third byte.
template <int Bits>
TS_INLINE uint32_t entryAt(const uint32_t* codebook, const auto& block, int word, int shift) {
  uint32_t index = block.word(word) >> shift;
  if (shift + Bits > 32) index |= block.word(word + 1) << (32 - shift);
  return codebook[index & ((1 << Bits) - 1)];
}

// Each byte of `indices`, which is below 16, becomes that byte of the table a, b, c, d.
TS_INLINE uint32_t lookUp(uint32_t indices, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
#ifdef __CUDA_ARCH__
  const uint32_t nibbles = __byte_perm(indices | indices >> 4, 0, 0x4420), within = nibbles & 0x7777;
  return __byte_perm(__byte_perm(a, b, within), __byte_perm(c, d, within), 0x3210 | (nibbles & 0x8888) >> 1);
#else
  uint32_t found = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    const uint32_t index = indices >> bit, word = index & 8 ? (index & 4 ? d : c) : (index & 4 ? b : a);
    found |= (word >> index % 4 * 8 & 0xff) << bit;
  }
  return found;
#endif
}

// Each byte is a fraction of 256. This gives the first ternary digit of what is left of it after multiplying by
// `power`.
TS_INLINE uint32_t leadingDigits(uint32_t word, uint32_t power) {
  const uint32_t even = (word & 0x00ff00ff) * power & 0x00ff00ff, odd = (word >> 8 & 0x00ff00ff) * power & 0x00ff00ff;
  return (even * 3 >> 8 & 0x00030003) | (odd * 3 & 0x03000300);
}

// A group's own factor, where each is a signed byte, from word `first` on.
TS_INLINE auto factor(const auto& block, int first, int group) {
  return signedByte(block.word(first + group / 4), group % 4);
}

template <class Format>
TS_INLINE void decodeBlock(SplitBlock block, float* values) {
  for (int input = 0; input < Format::Inputs; input++) {
    const int code = codesOf<Format>(block, input / 4) >> input % 4 * 8 & 0xff, group = input / Format::Group;
    values[input] = Format::scale(block, group) * float(code - Format::Zero);
    if constexpr (HasOffset<Format>) values[input] += Format::offset(block, group);
  }
}

}  // namespace tokenstep
