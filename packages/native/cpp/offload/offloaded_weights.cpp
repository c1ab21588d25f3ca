#include "offload/offloaded_weights.h"

#include <algorithm>
#include <atomic>

#include "weight_reader.h"

namespace tokenstep {
namespace {

// Calls `visit(path, file)` for every place that a weight on disk is read from.
void forEachSource(Plan& plan, const auto& visit) {
  for (Weight& weight : plan.weights) {
    if (!weight.isOnDisk) continue;
    for (WeightPart& part : weight.parts) {
      visit(part.path, part.file);
      if (part.scales) visit(part.scales->path, part.scales->file);
    }
  }
}

}  // namespace

uint64_t OffloadedWeights::load(WeightId id) {
  const Weight& weight = plan_.weights[id];
  const int step = rowsPerDiskRead(weight);
  uint8_t* table = lookups.table(id);
  std::atomic<uint64_t> checksum = 0;
  readers_.forEach(ceilDiv(weight.rows, step), [&](int task) {
    const WeightRows read = readRows(weight, task * step, std::min(step, weight.rows - task * step));
    checksum += read.checksum;
    if (table) std::ranges::copy(read.bytes, table + size_t(task) * step * weight.loaded->rowBytes(weight.columns));
  });
  return checksum;
}

void openWeightFiles(Plan& plan) {
  std::map<std::string, std::shared_ptr<const OpenFile>> files;
  forEachSource(plan, [&](const std::string& path, auto& file) {
    if (!files[path]) files[path] = std::make_shared<OpenFile>(path);
    file = files[path];
  });
}

void closeWeightFiles(Plan& plan) {
  forEachSource(plan, [](const std::string&, auto& file) { file.reset(); });
}

}  // namespace tokenstep
