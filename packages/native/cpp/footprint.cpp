#include "footprint.h"

#include <algorithm>
#include <filesystem>

#include "batch.h"
#include "error.h"
#include "recipe/order.h"
#include "system/memory.h"

namespace tokenstep {
namespace {

// What any plan may take for each kind of memory, however small its files.
constexpr uint64_t FreeBytes = 256 << 20;

// With this many floats in a row's buffers, the floats of a batch can still be counted in an int.
constexpr uint64_t MaxRowFloats = 1 << 22;

uint64_t storedBytes(const Weight& weight) { return uint64_t(weight.rows) * weight.stored->rowBytes(weight.columns); }

// From the first byte of a part to the end of its last.
uint64_t partExtent(const Weight& weight) {
  if (!weight.columnStride) return storedBytes(weight) / weight.parts.size();
  const uint64_t elements = uint64_t(weight.columns - 1) * weight.columnStride + weight.rows / weight.parts.size();
  return elements * weight.stored->blockBytes;
}

// 0 for whatever is not a regular file, since reading a pipe or a device might never end.
uint64_t fileBytes(const std::string& path) {
  std::error_code error;
  const uint64_t bytes = std::filesystem::file_size(std::u8string(path.begin(), path.end()), error);
  return error ? 0 : bytes;
}

// Returns the size of all that the weights are read from.
uint64_t checkSources(const Plan& plan) {
  std::map<std::string, uint64_t> files;
  uint64_t total = 0;
  for (const Weight& weight : plan.weights) {
    if (weight.contents) total += weight.contents->size();
    for (const WeightPart& part : weight.parts) {
      if (part.scales && !files.contains(part.scales->path))
        total += files[part.scales->path] = fileBytes(part.scales->path);
      if (!weight.contents && !files.contains(part.path)) total += files[part.path] = fileBytes(part.path);
      if (part.offset + partExtent(weight) <= (weight.contents ? weight.contents->size() : files[part.path])) continue;
      throw Error("INVALID_MODEL",
                  "Could not read " + weight.name + " from " + part.path + ": check that the file is whole.");
    }
  }
  return total;
}

void checkBytes(const std::string& what, double bytes, uint64_t limit) {
  if (bytes <= double(limit)) return;
  throw Error("INVALID_MODEL", what + " would take more than the " + std::to_string(limit >> 20) +
                                   " MiB that a model of this size may have: check its configuration.");
}

}  // namespace

void checkFootprint(const Plan& plan) {
  const uint64_t sources = checkSources(plan), limit = FreeBytes + 64 * sources;
  double weightBytes = 0, rowFloats = 0, positionHalves = 0;
  for (const Weight& weight : plan.weights) weightBytes += double(storedBytes(weight));
  for (int width : plan.bufferWidths) rowFloats += roundUp(width, Lanes);
  for (const std::vector<float>& table : plan.ropeTables) rowFloats += 2 * double(table.size());
  for (const PageGroup& group : plan.pageGroups) {
    for (const CacheShape& cache : group.caches) positionHalves += 2. * cache.heads * roundUp(cache.headSize, Lanes);
  }

  checkBytes("The weights", weightBytes, FreeBytes + 4 * sources);
  checkBytes("The buffers of a batch", rowFloats * plan.batchRows * sizeof(float),
             std::min<uint64_t>(limit, MaxRowFloats * BatchRows * sizeof(float)));
  checkBytes("A page of the cache", positionHalves * PageTokens * 2, limit);
  checkBytes("A recurrent state", double(plan.stateFloats) * sizeof(float), limit);
}

}  // namespace tokenstep
