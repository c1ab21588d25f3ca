#pragma once

#include <algorithm>
#include <span>
#include <unordered_map>
#include <vector>

#include "error.h"
#include "plan.h"
#include "system/memory.h"

namespace tokenstep::cpu {

// The memory behind the state numbers that core hands out.
class States {
 public:
  explicit States(const Plan& plan) : bytes_(plan.stateFloats * sizeof(float)) {}

  const float* find(int32_t state) const {
    const auto found = states_.find(state);
    if (found == states_.end()) throw Error("INVALID_ARGUMENT", "The backend was given a state that it does not hold.");
    return found->second.as<float>();
  }

  void beginBatch() { made_ = 0; }

  float* make(int32_t state) {
    made_++;
    if (const auto found = states_.find(state); found != states_.end()) return found->second.as<float>();
    if (spare_.empty()) spare_.emplace_back(bytes_);
    const auto made = states_.emplace(state, std::move(spare_.back())).first;
    spare_.pop_back();
    return made->second.as<float>();
  }

  // A step makes a state and frees one, and a draft two more, so it keeps three spare for each chunk of the last batch.
  void free(std::span<const int32_t> states) {
    for (int32_t state : states) {
      if (auto node = states_.extract(state)) spare_.push_back(std::move(node.mapped()));
    }
    spare_.resize(states_.empty() ? 0 : std::min(spare_.size(), 3 * made_));
  }

 private:
  size_t bytes_, made_ = 0;
  std::unordered_map<int32_t, Memory> states_;
  std::vector<Memory> spare_;
};

}  // namespace tokenstep::cpu
