// Copies of single pages and states, for a cache that is saved and loaded.
#pragma once

#include <vector>

#include "binding/fields.h"
#include "device.h"

namespace tokenstep {

// `group` is undefined for a state.
CacheBlock readCacheBlock(const Field& group, const Field& number, const Plan& plan);

// In a state, the journal is zeros after its first `journalRows`: that memory may last have been another sequence's.
std::vector<std::byte> copyFromBlock(Program& program, const Plan& plan, CacheBlock block, int journalRows);

void copyToBlock(Program& program, const Plan& plan, CacheBlock block, std::span<const std::byte> bytes);

}  // namespace tokenstep
