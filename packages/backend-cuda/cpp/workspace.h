#pragma once

#include <vector>

#include "device_batch.h"
#include "system/device_memory.h"
#include "system/stream.h"

namespace tokenstep::cuda {

// The device memory that a plan's batches are computed in. It is all allocated at load, for the largest batch.
class Workspace {
 public:
  Workspace(const Plan& plan, Stream& stream);

  Buffer buffer(BufferId id) const;

  const float* frequencies(int table) const { return frequencies_[table].at<float>(); }
  Rotation* rotations(int table) const { return rotations_[table].at<Rotation>(); }

  // Memory for one operation to use as it likes.
  const DeviceMemory scratch;
  // For the sums of a product and of its gate, before a variant changes them. It grows as variants are added.
  DeviceMemory plainSums;

 private:
  const Plan& plan_;
  std::vector<DeviceMemory> buffers_, frequencies_, rotations_;
};

constexpr int strideOf(int width) { return roundUp(width, 4); }

}  // namespace tokenstep::cuda
