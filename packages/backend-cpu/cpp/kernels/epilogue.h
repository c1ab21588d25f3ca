#pragma once

#include "kernels.h"
#include "kernels/loops.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void finishTile(const Epilogue& epilogue) {
  using F = typename V::F;
  for (int row = 0; row < epilogue.rows; row++) {
    float* output = epilogue.outputs[row] + epilogue.firstOutput;
    forEachSlice<F>(epilogue.outputCount, [&](Slice<F> slice) {
      F value = F::load((*epilogue.values)[row] + slice.first);
      if (epilogue.bias) value = value + slice.load(epilogue.bias + epilogue.firstOutput);
      if (epilogue.gates) {
        value = activate(epilogue.activation, F::load((*epilogue.gates)[row] + slice.first)) * value;
      } else {
        value = activate(epilogue.activation, value);
      }
      slice.put(output, epilogue.add ? slice.load(output) + value : value);
    });
  }
}

}  // namespace tokenstep::cpu
