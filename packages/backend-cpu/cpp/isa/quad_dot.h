// The Dot of scalar.cpp for x86 with VNNI, on dpbusd. That takes the unsigned codes as they are, so a sum starts from
// the correction for Zero. `I` has the instructions, at the width of one build.
#pragma once

#include "isa/x86.h"

namespace tokenstep::cpu {

template <class I, class Format>
struct QuadDot {
  using Sum = typename I::W;
  using Weights = Sum;

  static TS_INLINE int32_t prepare(const int8_t* inputs) { return zeroCorrection<Format>(inputs); }
  static TS_INLINE Weights weights(Sum codes) { return codes; }
  static TS_INLINE Sum begin(int32_t prepared) { return I::repeat(Format::Zero == 0 ? 0 : prepared); }
  static TS_INLINE Sum add(Sum sum, Weights codes, const int8_t* quad) {
    return I::addQuads(sum, codes, I::repeat(readQuad(quad)));
  }
  static TS_INLINE auto end(Sum sum) { return toFloats(sum); }
};

}  // namespace tokenstep::cpu
