#pragma once

#include <set>
#include <vector>

#include "offload/offloaded_weights.h"
#include "plan.h"
#include "system/device_memory.h"
#include "system/stream.h"
#include "system/thread_pool.h"

namespace tokenstep::cuda {

// A plan's weights in one block of device memory: matrices as panels, and vectors as float32.
class Weights {
 public:
  explicit Weights(const Plan& plan);

  // Returns the weight's checksum.
  uint64_t load(WeightId id, ThreadPool& pool, Stream& stream);

  // Whether every weight has been loaded.
  bool isComplete() const { return missing_.empty(); }

  const std::byte* matrix(WeightId id) const { return memory_.at(offsets_[id]); }
  const float* vector(std::optional<WeightId> id) const { return id ? memory_.at<float>(offsets_[*id]) : nullptr; }

  // Gives the offloaded matrices of a matmul places on the device, which last until the next call. They are laid out as
  // if they were whole.
  void borrowRoom(std::span<const WeightId> ids);
  std::span<std::byte> slab(WeightId id, int slab) const;

  // Those that are not in that block.
  OffloadedWeights offloaded;

 private:
  const Plan& plan_;
  std::vector<size_t> offsets_;
  std::set<WeightId> missing_;
  size_t spareOffset_;  // of the room that is borrowed
  DeviceMemory memory_;
  PinnedMemory staging_;  // until the last weight is loaded
};

}  // namespace tokenstep::cuda
