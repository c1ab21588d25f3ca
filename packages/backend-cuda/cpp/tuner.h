#pragma once

#include "operations/operations.h"

namespace tokenstep::cuda {

// Times the candidate kernels on a model's own weights and shapes, and overwrites the workspace. What is too small to
// matter, or is not reached in time, keeps the plain choices.
//
// With the variable TOKENSTEP_CUDA_CANDIDATE, it times nothing, and takes that candidate wherever it suits.
Tuning tune(Context context);

}  // namespace tokenstep::cuda
