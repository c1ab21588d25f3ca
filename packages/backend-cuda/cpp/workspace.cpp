#include "workspace.h"

#include "operations/operations.h"

namespace tokenstep::cuda {
namespace {

size_t mostScratch(const Plan& plan) {
  size_t most = 0;
  for (const auto& [name, entry] : plan.entries) {
    most = std::max(most, scanScratchBytes(plan, plan.bufferWidths[entry.output]));
    for (const Operation& operation : entry.operations)
      most = std::max(most, std::visit([&](const auto& op) { return scratchBytes(plan, op); }, operation));
  }
  return most;
}

}  // namespace

Workspace::Workspace(const Plan& plan, Stream& stream) : scratch(mostScratch(plan)), plan_(plan) {
  for (int width : plan.bufferWidths) buffers_.emplace_back(sizeof(float) * strideOf(width) * plan.batchRows);
  for (const std::vector<float>& table : plan.ropeTables) {
    rotations_.emplace_back(sizeof(Rotation) * table.size() * plan.batchRows);
    const DeviceMemory& memory = frequencies_.emplace_back(sizeof(float) * table.size());
    if (table.empty()) continue;
    const PinnedMemory staging(memory.size());
    std::ranges::copy(table, staging.at<float>());
    stream.copy(memory.at(), staging.at(), memory.size(), cudaMemcpyHostToDevice);
    stream.wait();
  }
}

Buffer Workspace::buffer(BufferId id) const {
  const int width = plan_.bufferWidths[id];
  return {buffers_[id].at<float>(), width, strideOf(width)};
}

}  // namespace tokenstep::cuda
