#include "cuda_device.h"

#include <map>
#include <thread>

#include "operations/operations.h"

namespace tokenstep::cuda {
namespace {

// What the programs of one GPU share.
struct Gpu {
  explicit Gpu(int index)
      : index(index), stream(select(index)), loaders(int(std::clamp(std::thread::hardware_concurrency(), 1u, 8u))) {
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, index));
  }

  ~Gpu() { selectToFree(); }

  // Things may be freed on the JavaScript thread, where the runtime would otherwise open GPU 0.
  void selectToFree() const { cudaSetDevice(index); }

  // The worker thread serves this GPU alone, so it is selected once.
  static bool select(int index) {
    check(cudaSetDevice(index));
    return kernelsOverlap();
  }

  int index;
  Stream stream;
  ThreadPool loaders;
  int multiprocessors;
};

class CudaProgram : public Program {
 public:
  CudaProgram(const Plan& plan, Gpu& gpu)
      : plan_(plan),
        gpu_(gpu),
        weights_(plan),
        layout_(plan),
        pages_(gpu.stream, layout_.bytes),
        states_(gpu.stream, plan.stateFloats * sizeof(float)),
        workspace_(plan, gpu.stream),
        transfers_(plan, gpu.stream) {
    for (const auto& [name, entry] : plan.entries) schedules_[&entry] = fuse(plan, entry);
  }

  ~CudaProgram() override { gpu_.selectToFree(); }

  uint64_t loadWeight(WeightId weight) override { return weights_.load(weight, gpu_.loaders, gpu_.stream); }

  void run(Batch& batch) override {
    if (batch.chunks.empty()) return;
    evaluate(batch, 1, {});
    transfers_.readScans(0);
  }

  // Every step is queued at once, since each finds its tokens on the device.
  std::vector<RowScan> runGreedy(Batch& batch, int steps, std::span<const int32_t> stopTokens) override {
    std::vector<RowScan> scans;
    if (batch.chunks.empty()) return scans;
    evaluate(batch, steps, stopTokens);
    const auto stops = [&](const RowScan& scan) { return std::ranges::count(stopTokens, scan.topK[0].token) > 0; };
    for (int step = 0; step < steps; step++) {
      transfers_.readScans(step);
      takeScans(batch, scans);
      if (std::ranges::any_of(std::span(scans).last(batch.chunks.size()), stops)) break;
    }
    return scans;
  }

  void freePages(std::span<const int32_t> pages) override { pages_.free(pages); }

  void freeStates(std::span<const int32_t> states) override { states_.free(states); }

  size_t pageBytes() const override { return layout_.bytes; }

 private:
  // Larger batches take long enough that their launches cost nothing.
  static constexpr int MostGraphRows = 32;
  static constexpr size_t MostGraphs = 128;

  void evaluate(Batch& batch, int steps, std::span<const int32_t> stopTokens) try {
    const BatchShape shape = transfers_.send(batch, pages_, states_, steps, stopTokens);
    for (const Chunk& chunk : batch.chunks) copyPage(chunk);
    for (int step = 0; step < steps; step++) {
      if (!batch.work.operationMs.empty()) {
        launchTimed(shape, batch.work);
      } else if (shape.rows <= MostGraphRows) {
        gpu_.stream.launch(graphFor(shape));
      } else {
        launch(shape, [](size_t) {});
      }
    }
    transfers_.receive(batch, workspace_.buffer(batch.entry->output));
  } catch (...) {
    gpu_.stream.abandon();
    throw;
  }

  void copyPage(const Chunk& chunk) {
    if (!chunk.copyFrom) return;
    std::byte *to = pages_.get(chunk.pages[chunk.position / PageTokens]), *from = pages_.find(*chunk.copyFrom);
    gpu_.stream.copy(to, from, layout_.bytes, cudaMemcpyDeviceToDevice);
  }

  // Queues one step, and calls `queued(index)` after the launches of each operation.
  void launch(const BatchShape& shape, const std::function<void(size_t)>& queued) {
    const Entry& entry = *shape.entry;
    Context context{plan_,      gpu_.stream, gpu_.multiprocessors, weights_, layout_,
                    workspace_, shape,       unsigned(shape.rows)};
    gpu_.stream.separate();  // the step before may be rewriting the rows
    prepareRotations(context);
    for (const Fused& fused : schedules_.at(&entry)) {
      const Operation& operation = entry.operations[fused.index];
      const auto* attention = std::get_if<Attention>(&operation);
      if (attention) storeKeysAndValues(context, *attention, fused);
      if (fused.index + (attention ? 1 : 0) >= entry.statefulCount) context.rows = shape.outputRows;
      if (context.rows > 0) std::visit([&](const auto& op) { execute(context, op, fused); }, operation);
      queued(fused.index);
    }
    scanRows(context, entry.output);
    queued(entry.operations.size());
  }

  const Graph& graphFor(const BatchShape& shape) {
    if (const auto found = graphs_.find(shape); found != graphs_.end()) return found->second;
    if (graphs_.size() == MostGraphs) graphs_.clear();
    return graphs_.emplace(shape, gpu_.stream.capture([&] { launch(shape, [](size_t) {}); })).first->second;
  }

  void launchTimed(const BatchShape& shape, Work& work) {
    while (marks_.size() <= work.operationMs.size()) marks_.push_back(makeEvent());
    std::vector<size_t> operations;
    gpu_.stream.record(marks_[0]);
    launch(shape, [&](size_t index) {
      operations.push_back(index);
      gpu_.stream.record(marks_[operations.size()]);
    });
    gpu_.stream.wait();
    work.hostSyncs++;
    for (size_t mark = 0; mark < operations.size(); mark++)
      work.operationMs[operations[mark]] += millisecondsBetween(marks_[mark], marks_[mark + 1]);
  }

  const Plan& plan_;
  Gpu& gpu_;
  Weights weights_;
  PageLayout layout_;
  Slabs pages_, states_;
  Workspace workspace_;
  Transfers transfers_;
  std::map<const Entry*, std::vector<Fused>> schedules_;
  std::map<BatchShape, Graph> graphs_;
  std::vector<Event> marks_;
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {}

  std::unique_ptr<Program> compile(const Plan& plan) override {
    if (!gpu_) gpu_.emplace(index_);
    return std::make_unique<CudaProgram>(plan, *gpu_);
  }

  std::optional<size_t> freeBytes() override {
    if (!gpu_) return {};
    size_t free, capacity;
    check(cudaMemGetInfo(&free, &capacity));
    return free;
  }

  // Long enough to bridge the trip to JavaScript between two steps.
  std::chrono::microseconds spinTime() const override { return std::chrono::milliseconds(1); }

 private:
  int index_;
  std::optional<Gpu> gpu_;
};

}  // namespace

std::unique_ptr<Device> openDevice(int index) { return std::make_unique<CudaDevice>(index); }

}  // namespace tokenstep::cuda
