// A page holds the keys and values of PageTokens positions, as float16, for each head of each cache in its group:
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
  int keySize, valueSize, paddedSize;  // the last is the value's
};

// The memory behind the page numbers that core hands out in one group.
class Pages {
 public:
  explicit Pages(const PageGroup& group) {
    for (const CacheShape& cache : group.caches) {
      auto& heads = places_.emplace_back();
      const int padded = roundUp(cache.valueSize, Lanes);
      for (int head = 0; head < cache.heads; head++) {
        heads.push_back({halves_, halves_ + cache.headSize * PageTokens, cache.headSize, cache.valueSize, padded});
        halves_ += (cache.headSize + padded) * PageTokens;
      }
    }
  }

  size_t pageBytes() const { return halves_ * sizeof(Half); }

  std::span<const HeadPlace> heads(int part) const { return places_[part]; }

  // The memory of a chunk's pages from position 0, with null for those that have left the window. It allocates the
  // pages that are new, and makes the chunk's copy.
  std::vector<Half*> prepare(const PageList& list, int position) {
    std::vector<Half*> table(list.end());
    for (int index = list.firstPage; index < list.end(); index++)
      table[index] = list.isFilled(index, position) ? find(list.at(index)) : get(list.at(index));
    if (list.copyFrom) std::memcpy(table[position / PageTokens], find(*list.copyFrom), pageBytes());
    return table;
  }

  void free(std::span<const int32_t> pages) {
    for (int32_t page : pages) pages_.erase(page);
  }

  // Allocates a page on first sight.
  Half* get(int32_t page) { return pages_.try_emplace(page, pageBytes()).first->second.as<Half>(); }

  Half* find(int32_t page) const {
    const auto found = pages_.find(page);
    if (found == pages_.end()) throw Error("INVALID_ARGUMENT", "The backend was given a page that it does not hold.");
    return found->second.as<Half>();
  }

 private:
  std::vector<std::vector<HeadPlace>> places_;
  size_t halves_ = 0;
  std::unordered_map<int32_t, Memory> pages_;
};

}  // namespace tokenstep::cpu
