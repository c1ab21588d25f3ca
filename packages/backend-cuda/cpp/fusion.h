// Which operations of an entry share a launch. None of this changes a bit, and every buffer is still written.
#pragma once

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
  const Norm* inputNorm = nullptr;  // for a matmul
  HeadSteps query, key;             // for attention
};

std::vector<Fused> fuse(const Plan& plan, const Entry& entry);

}  // namespace tokenstep::cuda
