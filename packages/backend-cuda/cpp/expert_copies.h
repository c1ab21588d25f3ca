// Brings the chosen experts of a layer that does not fit the GPU from the host's cache. The host must wait for the
// router, so such a step is never a graph.
#pragma once

#include "weights.h"
#include "workspace.h"

namespace tokenstep::cuda {

class ExpertCopies {
 public:
  ExpertCopies(Stream& stream, const Workspace& workspace, Weights& weights)
      : stream_(stream), workspace_(workspace), weights_(weights) {}

  // Queues what a matmul of `rows` rows lacks, if anything.
  void queue(const Matmul& op, int rows, Work& work);

 private:
  void readChoices(const Matmul& op, int rows, Work& work);
  void send(const std::byte* from, std::span<std::byte> to, Work& work);
  void wait(Work& work);

  Stream& stream_;
  const Workspace& workspace_;
  Weights& weights_;
  std::vector<int> rowsOfSlab_;  // in the layer in hand
  PinnedMemory staging_;
  size_t taken_ = 0;  // the bytes of it that queued copies may still read
};

}  // namespace tokenstep::cuda
