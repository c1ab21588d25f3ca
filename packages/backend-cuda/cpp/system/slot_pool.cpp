#include "system/slot_pool.h"

#include <algorithm>
#include <utility>

#include "error.h"

namespace tokenstep::cuda {

std::byte* SlotPool::get(int32_t number) {
  if (slotBytes_ == 0) return nullptr;
  if (const auto found = slots_.find(number); found != slots_.end()) return found->second.bytes;
  Arena& arena = arenaWithRoom();
  std::byte* bytes = arena.unused.back();
  slots_.emplace(number, Slot{&arena, bytes});
  arena.unused.pop_back();
  return bytes;
}

std::byte* SlotPool::find(int32_t number) const {
  const auto found = slots_.find(number);
  if (found == slots_.end())
    throw Error("INVALID_ARGUMENT", "The backend was given a page or a state that it does not hold.");
  return found->second.bytes;
}

SlotPool::Arena& SlotPool::arenaWithRoom() {
  for (Arena& arena : arenas_) {
    if (!arena.unused.empty()) return arena;
  }
  constexpr size_t FewestSlots = 16, MostBytes = 256 << 20;
  const size_t slots = std::max<size_t>(1, std::min(std::max(FewestSlots, slots_.size()), MostBytes / slotBytes_));
  Arena arena;
  try {
    arena.memory = DeviceMemory(slots * slotBytes_);
  } catch (const Error&) {
    arena.memory = DeviceMemory(slotBytes_);
  }
  // Wide loads take in positions that are not written yet, and never use them. If one did, it would find NaN.
  stream_.fill(arena.memory.at(), 0xff, arena.memory.size());
  for (size_t end = arena.memory.size(); end > 0; end -= slotBytes_)
    arena.unused.push_back(arena.memory.at(end - slotBytes_));
  return arenas_.emplace_back(std::move(arena));
}

void SlotPool::free(std::span<const int32_t> numbers) {
  for (int32_t number : numbers) {
    if (const auto slot = slots_.extract(number)) slot.mapped().arena->unused.push_back(slot.mapped().bytes);
  }
  size_t spare = 0;
  for (const Arena& arena : arenas_) spare += arena.unused.size();
  for (auto arena = arenas_.end(); arena != arenas_.begin();) {
    const size_t unused = (--arena)->unused.size();
    if (unused * slotBytes_ < arena->memory.size() || spare - unused < std::max<size_t>(1, slots_.size())) continue;
    spare -= unused;
    arena = arenas_.erase(arena);
  }
}

}  // namespace tokenstep::cuda
