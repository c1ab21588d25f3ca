#pragma once

#include <list>
#include <span>
#include <unordered_map>
#include <vector>

#include "system/device_memory.h"
#include "system/stream.h"

namespace tokenstep::cuda {

// The memory behind the numbers that core hands out for pages or for states, all of one size. It comes in arenas that
// grow with the total, so that a sequence's growth seldom reaches the allocator. An empty arena is given back unless it
// is needed to keep as many slots spare as are in use: a step makes a state for each one that it frees.
class SlotPool {
 public:
  SlotPool(Stream& stream, size_t slotBytes) : stream_(stream), slotBytes_(roundUp(slotBytes, size_t(256))) {}

  SlotPool(SlotPool&&) = default;

  // Finds a slot on first sight.
  std::byte* get(int32_t number);

  // Throws if it has none.
  std::byte* find(int32_t number) const;

  void free(std::span<const int32_t> numbers);

 private:
  struct Arena {
    DeviceMemory memory;
    std::vector<std::byte*> unused;
  };
  struct Slot {
    Arena* arena;
    std::byte* bytes;
  };

  Arena& arenaWithRoom();

  Stream& stream_;
  size_t slotBytes_;
  std::list<Arena> arenas_;
  std::unordered_map<int32_t, Slot> slots_;
};

}  // namespace tokenstep::cuda
