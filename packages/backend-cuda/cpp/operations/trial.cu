#include "kernels/trial.h"
#include "operations/operations.h"

namespace tokenstep::cuda {

void fillWithNoise(Stream& stream, Buffer buffer, unsigned rows) {
  stream.launch(writeNoise, {rows, TrialThreads}, {buffer, nullptr});
}

void digestRows(Stream& stream, Buffer buffer, unsigned rows, uint32_t* digests) {
  stream.launch(addDigests, {rows, TrialThreads, TrialThreads / Warp * sizeof(uint32_t)}, {buffer, digests});
}

}  // namespace tokenstep::cuda
