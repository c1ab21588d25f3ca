// Which kernels a model's operations use on this GPU. No choice changes a bit. tuner.h makes them.
#pragma once

#include <map>

#include "methods.h"
#include "plan.h"

namespace tokenstep::cuda {

struct Tuning {
  // Each choice serves the counts of rows above the key before it, up to its own.
  template <class Choice>
  using ByRows = std::map<int, Choice>;

  Prefetching prefetching = Prefetchings[0];
  std::map<const Matmul*, ByRows<MatmulMethod>> methods;
  // The fewest rows from which the attention kernel for long runs is the quicker.
  std::map<const Attention*, int> leastTiledRows;

  // Null if it was not timed, as for a single row.
  const MatmulMethod* methodFor(const Matmul& op, int rows) const {
    const auto found = methods.find(&op);
    if (found == methods.end() || rows == 1) return nullptr;
    const auto method = found->second.lower_bound(rows);
    return method == found->second.end() ? nullptr : &method->second;
  }

  bool tilesAttention(const Attention& op, int rows) const {
    const auto found = leastTiledRows.find(&op);
    return found != leastTiledRows.end() && rows >= found->second;
  }
};

}  // namespace tokenstep::cuda
