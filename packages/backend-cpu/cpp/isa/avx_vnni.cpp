// Products with quantised weights on AVX2 with AVX-VNNI.
#include "isa/avx2.h"
#include "isa/quad_dot.h"
#include "kernels/quantized_matmul.h"

namespace tokenstep::cpu {
namespace {

struct Instructions {
  using W = Words;

  static TS_INLINE W repeat(int32_t word) { return eachLane(word); }
  static TS_INLINE W addQuads(W sum, W a, W b) {
    return pinned({_mm256_dpbusd_avx_epi32(sum.low, a.low, b.low), _mm256_dpbusd_avx_epi32(sum.high, a.high, b.high)});
  }
};

template <class Format>
using Dot = QuadDot<Instructions, Format>;

}  // namespace

constinit const Products AvxVnniProducts = quantizedProducts<Avx2<Dot>>();

}  // namespace tokenstep::cpu
