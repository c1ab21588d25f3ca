#include "cpu_device.h"

#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

class CpuProgram : public Program {
 public:
  CpuProgram(const Plan& plan, const Kernels& kernels, ThreadPool& pool)
      : weights_(plan), pages_(plan), workspace_(plan), context_{plan, kernels, pool, weights_, pages_, workspace_} {}

  uint64_t loadWeight(WeightId weight) override { return weights_.load(weight, context_.pool); }

  void run(Batch& batch) override {
    const Entry& entry = *batch.entry;
    workspace_.begin(batch, pages_);
    for (size_t index = 0; index < entry.operations.size(); index++) {
      const Operation& operation = entry.operations[index];
      if (const auto* attention = std::get_if<Attention>(&operation)) storeKeysAndValues(context_, *attention);
      if (index + 1 >= entry.statefulCount) workspace_.keepOutputRows();
      std::visit([&](const auto& op) { execute(context_, op); }, operation);
    }
    scanRows(context_, entry.output);
  }

  void freePages(std::span<const int32_t> pages) override { pages_.free(pages); }

  size_t pageBytes() const override { return pages_.pageBytes(); }

 private:
  Weights weights_;
  Pages pages_;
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
  const Kernels& kernels_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Device> openDevice(const Kernels& kernels, int threads) {
  return std::make_unique<CpuDevice>(kernels, threads);
}

}  // namespace tokenstep::cpu
