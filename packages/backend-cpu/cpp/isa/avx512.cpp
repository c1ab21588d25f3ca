// Every kernel on AVX-512 without VNNI.
#include "isa/avx512.h"

#include "isa/pair_dot.h"
#include "kernels/all.h"

namespace tokenstep::cpu {
namespace {

// Stops the compiler from regrouping a chain of integer additions, which would spill a tile's sums.
TS_INLINE Words pinned(__m512i a) {
  asm("" : "+v"(a));
  return {a};
}

struct Instructions {
  using W = Words;
  struct Signed {
    W magnitudes;
    __mmask64 negatives;
  };

  static TS_INLINE W repeat(int32_t word) { return eachLane(word); }
  static TS_INLINE W multiplyPairs(W a, W b) { return {_mm512_maddubs_epi16(a.all, b.all)}; }
  static TS_INLINE W addShorts(W a, W b) { return pinned(_mm512_add_epi16(a.all, b.all)); }
  static TS_INLINE W addWords(W a, W b) { return pinned(_mm512_add_epi32(a.all, b.all)); }
  static TS_INLINE W addPairs(W a) { return {_mm512_madd_epi16(a.all, _mm512_set1_epi16(1))}; }
  static TS_INLINE Signed subtract(W codes, int zero) {
    const __m512i values = _mm512_sub_epi8(codes.all, _mm512_set1_epi8(char(zero)));
    return {{_mm512_abs_epi8(values)}, _mm512_movepi8_mask(values)};
  }
  static TS_INLINE W withSigns(W a, const Signed& b) {
    return {_mm512_mask_sub_epi8(a.all, b.negatives, _mm512_setzero_si512(), a.all)};
  }
};

template <class Format>
using Dot = PairDot<Instructions, Format>;

}  // namespace

constinit const Kernels Avx512BwKernels = makeKernels<Avx512<Dot>>();

}  // namespace tokenstep::cpu
