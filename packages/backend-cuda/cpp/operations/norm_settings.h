#pragma once

#include "kernels/norm.h"
#include "operations/operations.h"

namespace tokenstep::cuda {

// `op` may be null.
inline NormSettings normSettings(const Context& context, const Norm* op) {
  if (!op) return {};
  return {context.weights.vector(op->weight), context.weights.vector(op->bias), op->size, op->epsilon,
          op->kind == Norm::Kind::Layer};
}

}  // namespace tokenstep::cuda
