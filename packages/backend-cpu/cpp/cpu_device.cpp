#include "cpu_device.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

class OperationTimer {
 public:
  explicit OperationTimer(Work& work) : times_(work.operationMs) {}

  void finish(size_t operation) {
    if (times_.empty()) return;
    const Clock::time_point began = std::exchange(last_, Clock::now());
    times_[operation] += std::chrono::duration<double, std::milli>(last_ - began).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  std::vector<double>& times_;
  Clock::time_point last_ = Clock::now();
};

class CpuProgram : public Program {
 public:
  CpuProgram(const Plan& plan, const Kernels& kernels, ThreadPool& pool)
      : weights_(plan),
        pages_(plan.pageGroups.begin(), plan.pageGroups.end()),
        states_(plan),
        workspace_(plan),
        context_{plan, kernels, pool, weights_, pages_, workspace_} {}

  uint64_t loadWeight(WeightId weight) override { return weights_.load(weight, context_.pool); }

  void run(Batch& batch) override {
    do runStep(batch);
    while (batch.finishStep());
  }

  void freePages(int group, std::span<const int32_t> pages) override { pages_[group].free(pages); }

  void freeStates(std::span<const int32_t> states) override { states_.free(states); }

  void readBlock(CacheBlock block, std::span<std::byte> to) override {
    const void* from =
        block.group ? static_cast<const void*>(pages_[*block.group].find(block.number)) : states_.find(block.number);
    std::memcpy(to.data(), from, to.size());
  }

  void writeBlock(CacheBlock block, std::span<const std::byte> from) override {
    void* to = block.group ? static_cast<void*>(pages_[*block.group].get(block.number)) : states_.make(block.number);
    std::memcpy(to, from.data(), from.size());
  }

  void addToVariant(int id, const VariantChanges& changes) override { addChanges(variants_[id], changes); }

  void freeVariant(int id) override { variants_.erase(id); }

  size_t pageBytes(int group) const override { return pages_[group].pageBytes(); }

 private:
  void runStep(Batch& batch) {
    const Entry& entry = *batch.entry;
    const size_t outputRowsStart = batch.outputRowsStart();
    workspace_.begin(batch, pages_, states_);
    workspace_.placeVariants(batch, variants_);
    OperationTimer timer(batch.work);
    const bool looksInside = isWatched(batch);
    for (size_t index = 0; index < entry.operations.size(); index++) {
      if (batch.isInterrupted()) throw Error("BUSY", "The batch gave way to another: run it again.");
      workspace_.takeSnapshots(batch, index);
      runOperation(entry.operations[index], index == outputRowsStart && workspace_.hasRowsWithoutOutput());
      if (looksInside) context_.finishDeferred();
      if (entry.isMain) workspace_.steer(index + 1);
      timer.finish(index);
    }
    context_.finishDeferred();
    workspace_.takeSnapshots(batch, entry.operations.size());
    scanRows(context_, entry.output);
    timer.finish(entry.operations.size());
  }

  // Whether anything reads or changes the buffers between operations, or times those, so that none may be deferred.
  bool isWatched(const Batch& batch) const {
    const auto hasSnapshots = [](const Chunk& chunk) { return !chunk.snapshots.empty(); };
    const auto steers = [](const Variant* variant) { return variant && !variant->steerings.empty(); };
    return !batch.work.operationMs.empty() || std::ranges::any_of(batch.chunks, hasSnapshots) ||
           std::ranges::any_of(workspace_.rowVariants, steers);
  }

  // With `dropsRows`, only the rows that want the output go on, once the others have left their keys and values.
  void runOperation(const Operation& operation, bool dropsRows) {
    if (dropsRows || !joinsDeferred(operation)) context_.finishDeferred();
    const auto* attention = std::get_if<Attention>(&operation);
    if (dropsRows && attention) {
      storeKeysAndValues(context_, *attention);
      workspace_.keepOutputRows();
      return attendToStored(context_, *attention);
    }
    if (dropsRows) workspace_.keepOutputRows();
    std::visit([&](const auto& op) { execute(context_, op); }, operation);
  }

  Weights weights_;
  std::vector<Pages> pages_;  // for each page group
  States states_;
  std::map<int, Variant> variants_;
  Workspace workspace_;
  Context context_;
};

class CpuDevice : public Device {
 public:
  CpuDevice(const Kernels& kernels, int threads) : kernels_(kernels), pool_(threads) {}

  std::unique_ptr<Program> compile(const Plan& plan) override {
    return std::make_unique<CpuProgram>(plan, kernels_, pool_);
  }

 private:
  const Kernels kernels_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Device> openDevice(const Kernels& kernels, int threads) {
  return std::make_unique<CpuDevice>(kernels, threads);
}

}  // namespace tokenstep::cpu
