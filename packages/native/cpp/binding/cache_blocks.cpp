#include "binding/cache_blocks.h"

#include <algorithm>

namespace tokenstep {
namespace {

size_t sizeOf(const Program& program, const Plan& plan, CacheBlock block) {
  return block.group ? program.pageBytes(*block.group) : plan.stateFloats * sizeof(float);
}

}  // namespace

CacheBlock readCacheBlock(const Field& group, const Field& number, const Plan& plan) {
  group.check(group.isSet() || plan.stateFloats > 0);
  CacheBlock block{{}, number.integer(0, INT32_MAX)};
  if (group.isSet()) block.group = group.indexInto(plan.pageGroups);
  return block;
}

std::vector<std::byte> copyFromBlock(Program& program, const Plan& plan, CacheBlock block, int journalRows) {
  std::vector<std::byte> bytes(sizeOf(program, plan, block));
  program.readBlock(block, bytes);
  if (block.group) return bytes;
  for (size_t part = 0; part < plan.stateParts.size(); part++) {
    const size_t first = plan.stateParts[part].journal(journalRows);
    const size_t end = part + 1 < plan.stateParts.size() ? plan.stateParts[part + 1].offset : plan.stateFloats;
    std::fill(bytes.begin() + first * sizeof(float), bytes.begin() + end * sizeof(float), std::byte{});
  }
  return bytes;
}

void copyToBlock(Program& program, const Plan& plan, CacheBlock block, std::span<const std::byte> bytes) {
  if (bytes.size() != sizeOf(program, plan, block))
    throw Error("INVALID_ARGUMENT", "The backend was given a page or a state of the wrong size.");
  program.writeBlock(block, bytes);
}

}  // namespace tokenstep
