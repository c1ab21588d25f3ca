#include "host_rows.h"

namespace tokenstep::cuda {
namespace {

void forEachOnHost(const Plan& plan, const Entry& entry, const auto& visit) {
  for (const Operation& operation : entry.operations) {
    if (const auto* op = std::get_if<Ngram>(&operation)) visit(*op);
    if (const auto* op = std::get_if<Phrase>(&operation)) visit(*op);
    if (const auto* op = std::get_if<Embed>(&operation); op && plan.weights[op->table].isOnDisk) visit(*op);
  }
}

}  // namespace

HostRows::HostRows(const Plan& plan, const HostLookups& lookups, Stream& stream)
    : plan_(plan), lookups_(lookups), stream_(stream) {
  for (const auto& [name, entry] : plan.entries) {
    forEachOnHost(plan, entry, [&](const auto& op) {
      const int width = plan.bufferWidths[op.output];
      places_[&op] = {Staged(sizeof(float) * width * plan.batchRows), width};
    });
  }
}

void HostRows::send(Batch& batch, std::span<const BatchRow> rows) {
  forEachOnHost(plan_, *batch.entry, [&](const auto& op) {
    const auto& [memory, width] = places_.at(&op);
    std::vector<float*> outputs;
    for (size_t row = 0; row < rows.size(); row++) outputs.push_back(memory.host.template at<float>() + row * width);
    lookups_.fill(op, {batch, rows, outputs.data()});
    const size_t bytes = rows.size() * width * sizeof(float);
    stream_.copy(memory.device.at(), memory.host.at(), bytes, cudaMemcpyHostToDevice);
    batch.work.toDevice.bytes += double(bytes);
  });
}

Buffer HostRows::of(const void* op) const {
  const auto& [memory, width] = places_.at(op);
  return {memory.device.at<float>(), width, width};
}

}  // namespace tokenstep::cuda
