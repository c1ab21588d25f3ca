// The changes to a model's weights that make a variant of it. Rows of any variants may share a batch.
//
// A low-rank change to a matrix adds `up (scale * (down x))` to each of its sums, before any bias, gate or activation.
// `down` and `up` are rounded to float16, and their sums follow the recipe of a float matrix.
#pragma once

#include <map>
#include <vector>

#include "error.h"
#include "plan.h"

namespace tokenstep {

constexpr int MaxRank = 1024;

struct LowRankChange {
  WeightId weight;
  int rank;
  float scale;
  std::vector<float> down;  // [rank][the weight's columns]
  std::vector<float> up;    // [the weight's rows][rank]
};

// A vector that is added to a buffer of the main entry after `after` operations, and before any snapshot there.
struct Steering {
  BufferId buffer;
  size_t after;
  std::vector<float> vector;
};

// Some of a variant's changes. A later one for the same weight, or the same point, replaces the earlier.
struct VariantChanges {
  std::vector<LowRankChange> lowRanks;
  std::vector<Steering> steerings;
};

// A variant in a backend's own memory.
template <class LowRank, class Vector>
struct VariantOf {
  std::map<WeightId, LowRank> lowRanks;
  std::map<size_t, std::pair<BufferId, Vector>> steerings;  // by `after`

  const LowRank* lowRank(std::optional<WeightId> weight) const {
    const auto found = weight ? lowRanks.find(*weight) : lowRanks.end();
    return found == lowRanks.end() ? nullptr : &found->second;
  }

  const std::pair<BufferId, Vector>* steering(size_t after) const {
    const auto found = steerings.find(after);
    return found == steerings.end() ? nullptr : &found->second;
  }
};

template <class Variant>
const Variant& findVariant(const std::map<int, Variant>& variants, int id) {
  const auto found = variants.find(id);
  if (found == variants.end())
    throw Error("INVALID_ARGUMENT", "The backend was given a variant that it does not hold.");
  return found->second;
}

}  // namespace tokenstep
