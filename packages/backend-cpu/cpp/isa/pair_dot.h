// The Dot of scalar.cpp for x86 without VNNI, on maddubs. That multiplies unsigned by signed bytes, and adds each pair
// of products into 16 bits, where it saturates. `I` has the instructions, at the width of one build.
#pragma once

#include <algorithm>
#include <type_traits>

#include "isa/x86.h"

namespace tokenstep::cpu {

// Codes up to 128 are multiplied as they are, and a sum starts from the correction for Zero. With larger ones, the only
// safe way is the weight's magnitude times the input with the weight's sign: 2 * 128 * 127 just fits.
template <class I, class Format>
struct PairDot {
  static constexpr bool TakesCodes = Format::MaxCode <= 128;
  using Sum = typename I::W;
  using Weights = std::conditional_t<TakesCodes, Sum, typename I::Signed>;

  static TS_INLINE int32_t prepare(const int8_t* inputs) { return TakesCodes ? zeroCorrection<Format>(inputs) : 0; }
  static TS_INLINE Weights weights(Sum codes) {
    if constexpr (TakesCodes) {
      return codes;
    } else {
      return I::subtract(codes, Format::Zero);
    }
  }
  static TS_INLINE Sum begin(int32_t prepared) { return I::repeat(TakesCodes && Format::Zero != 0 ? prepared : 0); }
  static TS_INLINE Sum add(Sum sum, const Weights& weights, const int8_t* quad) {
    const Sum inputs = I::repeat(readQuad(quad));
    if constexpr (TakesCodes) {
      return I::addWords(sum, I::addPairs(I::multiplyPairs(weights, inputs)));
    } else {
      return I::addWords(sum, I::addPairs(I::multiplyPairs(weights.magnitudes, I::withSigns(inputs, weights))));
    }
  }
  static TS_INLINE auto end(Sum sum) { return toFloats(sum); }
};

// Where half of a group's true sum fits in 16 bits, two such halves are kept in each lane, for half the work. They
// start from the correction for Zero, and may wrap on the way.
template <class I, class Format>
  requires(std::max(Format::Zero, Format::MaxCode - Format::Zero) * 127 * Format::Group / 2 <= INT16_MAX)
struct PairDot<I, Format> {
  using Sum = typename I::W;
  using Weights = Sum;

  static TS_INLINE int32_t prepare(const int8_t* inputs) {
    return _mm_cvtsi128_si32(_mm_mullo_epi16(pairSums<Format>(inputs), _mm_set1_epi16(-Format::Zero)));
  }
  static TS_INLINE Weights weights(Sum codes) { return codes; }
  static TS_INLINE Sum begin(int32_t prepared) { return I::repeat(Format::Zero == 0 ? 0 : prepared); }
  static TS_INLINE Sum add(Sum sum, Weights codes, const int8_t* quad) {
    return I::addShorts(sum, I::multiplyPairs(codes, I::repeat(readQuad(quad))));
  }
  static TS_INLINE auto end(Sum sum) { return toFloats(I::addPairs(sum)); }
};

}  // namespace tokenstep::cpu
