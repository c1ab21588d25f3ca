#include "system/slabs.h"

#include <algorithm>
#include <utility>

#include "error.h"

namespace tokenstep::cuda {

std::byte* Slabs::get(int32_t number) {
  if (slotBytes_ == 0) return nullptr;
  if (const auto found = slots_.find(number); found != slots_.end()) return found->second.bytes;
  Slab& slab = slabWithRoom();
  std::byte* bytes = slab.unused.back();
  slots_.emplace(number, Slot{&slab, bytes});
  slab.unused.pop_back();
  return bytes;
}

std::byte* Slabs::find(int32_t number) const {
  const auto found = slots_.find(number);
  if (found == slots_.end())
    throw Error("INVALID_ARGUMENT", "The backend was given a page or a state that it does not hold.");
  return found->second.bytes;
}

Slabs::Slab& Slabs::slabWithRoom() {
  for (Slab& slab : slabs_) {
    if (!slab.unused.empty()) return slab;
  }
  constexpr size_t FewestSlots = 16, MostBytes = 256 << 20;
  const size_t slots = std::max<size_t>(1, std::min(std::max(FewestSlots, slots_.size()), MostBytes / slotBytes_));
  Slab slab;
  try {
    slab.memory = DeviceMemory(slots * slotBytes_);
  } catch (const Error&) {
    slab.memory = DeviceMemory(slotBytes_);
  }
  // Wide loads take in positions that are not written yet, and never use them. If one did, it would find NaN.
  stream_.fill(slab.memory.at(), 0xff, slab.memory.size());
  for (size_t end = slab.memory.size(); end > 0; end -= slotBytes_)
    slab.unused.push_back(slab.memory.at(end - slotBytes_));
  return slabs_.emplace_back(std::move(slab));
}

void Slabs::free(std::span<const int32_t> numbers) {
  for (int32_t number : numbers) {
    if (const auto slot = slots_.extract(number)) slot.mapped().slab->unused.push_back(slot.mapped().bytes);
  }
  size_t spare = 0;
  for (const Slab& slab : slabs_) spare += slab.unused.size();
  for (auto slab = slabs_.end(); slab != slabs_.begin();) {
    const size_t unused = (--slab)->unused.size();
    if (unused * slotBytes_ < slab->memory.size() || spare - unused < std::max<size_t>(1, slots_.size())) continue;
    spare -= unused;
    slab = slabs_.erase(slab);
  }
}

}  // namespace tokenstep::cuda
