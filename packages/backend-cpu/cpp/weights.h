#pragma once

#include <vector>

#include "offload/offloaded_weights.h"
#include "plan.h"
#include "system/memory.h"
#include "system/thread_pool.h"

namespace tokenstep::cpu {

// A plan's weights in one block of memory: matrices as panels, and vectors as float32.
class Weights {
 public:
  explicit Weights(const Plan& plan);

  // Returns the weight's checksum.
  uint64_t load(WeightId id, ThreadPool& pool);

  const float* vector(WeightId id) const { return reinterpret_cast<const float*>(start(id)); }
  const float* vector(std::optional<WeightId> id) const { return id ? vector(*id) : nullptr; }

  // The panel that holds a row of a slab. The later panels follow it, and each slab starts a panel.
  std::byte* panel(WeightId id, int slab, int row) const;

  void decodeRow(WeightId id, int row, float* values) const;

  // Those that are not in that block.
  OffloadedWeights offloaded;

 private:
  std::byte* start(WeightId id) const { return memory_.data() + offsets_[id]; }

  const Plan& plan_;
  std::vector<size_t> offsets_;
  Memory memory_;
};

}  // namespace tokenstep::cpu
