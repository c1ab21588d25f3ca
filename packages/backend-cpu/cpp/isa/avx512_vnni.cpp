// Products with quantised weights on AVX-512 with VNNI.
#include "isa/avx512.h"
#include "isa/quad_dot.h"
#include "kernels/quantized_matmul.h"

namespace tokenstep::cpu {
namespace {

struct Instructions {
  using W = Words;

  static TS_INLINE W repeat(int32_t word) { return eachLane(word); }
  static TS_INLINE W addQuads(W sum, W a, W b) { return {_mm512_dpbusd_epi32(sum.all, a.all, b.all)}; }
};

template <class Format>
using Dot = QuadDot<Instructions, Format>;

}  // namespace

constinit const Products Avx512VnniProducts = quantizedProducts<Avx512<Dot>>();

}  // namespace tokenstep::cpu
