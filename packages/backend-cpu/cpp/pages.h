// A page holds the keys and values of PageTokens positions, as float16, for each head of each attention operation:
//
//   one head   | keys: [dimension][position] | values: [position][dimension, padded to whole vectors] |
//
// Keys are transposed so that lanes are positions, and a score needs no sum across lanes.
#pragma once

#include <cstring>
#include <span>
#include <unordered_map>
#include <vector>

#include "batch.h"
#include "error.h"
#include "recipe/half.h"
#include "recipe/order.h"
#include "system/memory.h"

namespace tokenstep::cpu {

// Where one head lies in every page, counted in Halves.
struct HeadPlace {
  size_t keys, values;
  int size, paddedSize;
};

// The memory behind the page numbers that core hands out.
class Pages {
 public:
  explicit Pages(const Plan& plan) {
    for (const CacheShape& cache : plan.caches) {
      auto& heads = places_.emplace_back();
      const int padded = roundUp(cache.headSize, Lanes);
      for (int head = 0; head < cache.heads; head++) {
        heads.push_back({halves_, halves_ + cache.headSize * PageTokens, cache.headSize, padded});
        halves_ += (cache.headSize + padded) * PageTokens;
      }
    }
  }

  size_t pageBytes() const { return halves_ * sizeof(Half); }

  std::span<const HeadPlace> heads(int cache) const { return places_[cache]; }

  // Allocates a page on first sight.
  Half* get(int32_t page) { return pages_.try_emplace(page, pageBytes()).first->second.as<Half>(); }

  Half* find(int32_t page) const {
    const auto found = pages_.find(page);
    if (found == pages_.end()) throw Error("INVALID_ARGUMENT", "The backend was given a page that it does not hold.");
    return found->second.as<Half>();
  }

  void copy(int32_t from, int32_t to) { std::memcpy(get(to), find(from), pageBytes()); }

  void free(std::span<const int32_t> pages) {
    for (int32_t page : pages) pages_.erase(page);
  }

 private:
  std::vector<std::vector<HeadPlace>> places_;
  size_t halves_ = 0;
  std::unordered_map<int32_t, Memory> pages_;
};

}  // namespace tokenstep::cpu
