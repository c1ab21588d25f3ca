// Every kernel on AVX2.
#include "isa/avx2.h"

#include "isa/pair_dot.h"
#include "kernels/all.h"

namespace tokenstep::cpu {
namespace {

struct Instructions {
  using W = Words;
  struct Signed {
    W values, magnitudes;
  };

  static TS_INLINE W repeat(int32_t word) { return eachLane(word); }
  static TS_INLINE W multiplyPairs(W a, W b) {
    return {_mm256_maddubs_epi16(a.low, b.low), _mm256_maddubs_epi16(a.high, b.high)};
  }
  static TS_INLINE W addShorts(W a, W b) {
    return pinned({_mm256_add_epi16(a.low, b.low), _mm256_add_epi16(a.high, b.high)});
  }
  static TS_INLINE W addWords(W a, W b) {
    return pinned({_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)});
  }
  static TS_INLINE W addPairs(W a) {
    const __m256i ones = _mm256_set1_epi16(1);
    return {_mm256_madd_epi16(a.low, ones), _mm256_madd_epi16(a.high, ones)};
  }
  static TS_INLINE Signed subtract(W codes, int zero) {
    const __m256i bytes = _mm256_set1_epi8(char(zero));
    const W values{_mm256_sub_epi8(codes.low, bytes), _mm256_sub_epi8(codes.high, bytes)};
    return {values, {_mm256_abs_epi8(values.low), _mm256_abs_epi8(values.high)}};
  }
  static TS_INLINE W withSigns(W a, const Signed& b) {
    return {_mm256_sign_epi8(a.low, b.values.low), _mm256_sign_epi8(a.high, b.values.high)};
  }
};

template <class Format>
using Dot = PairDot<Instructions, Format>;

}  // namespace

constinit const Kernels Avx2Kernels = makeKernels<Avx2<Dot>>();

}  // namespace tokenstep::cpu
