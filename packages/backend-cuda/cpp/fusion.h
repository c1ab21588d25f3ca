// Which operations of an entry share a launch. None of this changes a bit, and every buffer is still written.
#pragma once

#include <span>
#include <vector>

#include "plan.h"

namespace tokenstep::cuda {

// What is done to each head of a buffer, in this order. Either may be null.
struct HeadSteps {
  const Norm* norm = nullptr;
  const Rope* rope = nullptr;
};

// An operation, with those just before it that its kernels do on the way.
struct Fused {
  size_t index;
  const Norm* inputNorm = nullptr;     // for a matmul
  HeadSteps query, key;                // for attention
  const Matmul* nextMatmul = nullptr;  // whose weights may be asked for early
};

// No launch reaches across one of `cuts`, which are counts of operations, in order.
std::vector<Fused> fuse(const Plan& plan, const Entry& entry, std::span<const size_t> cuts = {});

}  // namespace tokenstep::cuda
