#pragma once

#include "rows.h"
#include "workspace.h"

namespace tokenstep::cuda {

// Copies rows of floats between a batch and the workspace's buffers, through pinned memory: an entry's inputs on the
// way in, and snapshots on the way out. A batch with neither costs nothing here.
class RowCopies {
 public:
  RowCopies(Stream& stream, const Workspace& workspace, const RowOrder& order)
      : stream_(stream), workspace_(workspace), order_(order) {}

  // Before the first launch. Queues the copies of the inputs, and makes room for the snapshots.
  void begin(Batch& batch);

  // Queues the copies of the snapshots that are wanted after `operations` operations.
  void queueSnapshots(Batch& batch, size_t operations);

  // Fills in the snapshots, once the stream has been waited for.
  void finish();

 private:
  // Neighbouring rows of a snapshot, which lie in pinned memory with their buffer's stride.
  struct Arrival {
    const float* from;
    float* to;
    int rows;
    Buffer layout;
  };

  // The next floats of the pinned memory.
  float* take(size_t floats);

  Stream& stream_;
  const Workspace& workspace_;
  const RowOrder& order_;
  PinnedMemory staging_;
  size_t takenFloats_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace tokenstep::cuda
