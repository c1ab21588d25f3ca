#pragma once

#include "kernels.h"
#include "kernels/attention.h"
#include "kernels/bidirectional.h"
#include "kernels/convolve.h"
#include "kernels/elementwise.h"
#include "kernels/epilogue.h"
#include "kernels/float_matmul.h"
#include "kernels/indexer.h"
#include "kernels/norm.h"
#include "kernels/quantized_matmul.h"
#include "kernels/recurrence.h"
#include "kernels/rope.h"
#include "kernels/scan.h"

namespace tokenstep::cpu {

// Every kernel, on the vector layer V. It is a constant, so no code of V's runs before the processor is checked.
template <class V>
constexpr Kernels makeKernels() {
  const auto formats = AllFormats::table([]<class Format>(Format) {
    if constexpr (FloatFormat<Format>) {
      FormatKernels kernels;
      kernels.add({multiplyFloats<V, typename Format::Element>, 1, TileRows});
      return kernels;
    } else {
      return quantizedKernels<V, Format>();
    }
  });
  return {formats,    finishTile<V>, norm<V>,     rope<V>,     storeHead<V>,  attend<V>,    mergePartials<V>,
          gate<V>,    scale<V>,      hadamard<V>, mix<V>,      convolve<V>,   delta<V>,     mamba<V>,
          hebbian<V>, findAbove<V>,  sumMass<V>,  packText<V>, attendText<V>, scoreBlock<V>};
}

}  // namespace tokenstep::cpu
