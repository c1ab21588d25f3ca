#include "cuda_device.h"

#include <cstring>
#include <map>
#include <set>
#include <thread>

#include "expert_copies.h"
#include "operations/operations.h"
#include "row_copies.h"
#include "tuner.h"

namespace tokenstep::cuda {
namespace {

// What the programs of one GPU share.
struct Gpu {
  explicit Gpu(int index)
      : index(index),
        limits(Limits::ofDevice(index)),
        stream(select(index), limits),
        loaders(int(std::clamp(std::thread::hardware_concurrency(), 1u, 8u))) {}

  ~Gpu() { selectToFree(); }

  // Things may be freed on the JavaScript thread, where the runtime would otherwise open GPU 0.
  void selectToFree() const { cudaSetDevice(index); }

  // The worker thread serves this GPU alone, so it is selected once.
  static bool select(int index) {
    check(cudaSetDevice(index));
    return kernelsOverlap();
  }

  int index;
  Limits limits;
  Stream stream;
  ThreadPool loaders;
};

class CudaProgram : public Program {
 public:
  CudaProgram(const Plan& plan, Gpu& gpu)
      : plan_(plan),
        gpu_(gpu),
        weights_(plan),
        states_(gpu.stream, plan.stateFloats * sizeof(float)),
        workspace_(plan, gpu.stream),
        transfers_(plan, gpu.stream),
        rowCopies_(gpu.stream, workspace_, transfers_.order()),
        hostRows_(plan, weights_.offloaded.lookups, gpu.stream),
        expertCopies_(gpu.stream, workspace_, weights_) {
    pages_.reserve(plan.pageGroups.size());
    for (int group = 0; group < int(plan.pageGroups.size()); group++)
      pages_.emplace_back(gpu.stream, layouts_.emplace_back(plan, group).bytes);
    for (const auto& [name, entry] : plan.entries) schedules_[&entry] = fuse(plan, entry);
  }

  ~CudaProgram() override { gpu_.selectToFree(); }

  uint64_t loadWeight(WeightId weight) override {
    const uint64_t checksum = weights_.load(weight, gpu_.loaders, gpu_.stream);
    if (weights_.isComplete()) tuning_ = tune(contextFor({}, {nullptr}));
    return checksum;
  }

  void run(Batch& batch) override {
    if (batch.chunks.empty()) return;
    evaluate(batch);
    int step = 0;
    do transfers_.readScans(step++);
    while (batch.finishStep());
  }

  void freePages(int group, std::span<const int32_t> pages) override { pages_[group].free(pages); }

  void freeStates(std::span<const int32_t> states) override { states_.free(states); }

  void readBlock(CacheBlock block, std::span<std::byte> to) override {
    const std::byte* from = poolOf(block).find(block.number);
    throughStaging(to.size(), [&](size_t offset, size_t bytes) {
      gpu_.stream.copy(staging_.at(), from + offset, bytes, cudaMemcpyDeviceToHost);
      gpu_.stream.wait();
      std::memcpy(to.data() + offset, staging_.at(), bytes);
    });
  }

  void writeBlock(CacheBlock block, std::span<const std::byte> from) override {
    std::byte* to = poolOf(block).get(block.number);
    throughStaging(from.size(), [&](size_t offset, size_t bytes) {
      std::memcpy(staging_.at(), from.data() + offset, bytes);
      gpu_.stream.copy(to + offset, staging_.at(), bytes, cudaMemcpyHostToDevice);
      gpu_.stream.wait();
    });
  }

  void addToVariant(int id, const VariantChanges& changes) override {
    for (const LowRankChange& change : changes.lowRanks) {
      const size_t bytes = 2 * sizeof(float) * plan_.batchRows * strideOf(plan_.weights[change.weight].rows);
      if (bytes <= workspace_.plainSums.size()) continue;
      workspace_.plainSums = DeviceMemory(bytes);
      graphs_.clear();
    }
    dropGraphsOf(id);
    addChanges(variants_[id], changes, gpu_.stream);
  }

  void freeVariant(int id) override {
    dropGraphsOf(id);
    variants_.erase(id);
  }

  size_t pageBytes(int group) const override { return layouts_[group].bytes; }

 private:
  static constexpr size_t MostGraphs = 128;

  SlotPool& poolOf(CacheBlock block) { return block.group ? pages_[*block.group] : states_; }

  // Calls `copy(offset, bytes)` for each piece of a block.
  void throughStaging(size_t size, const auto& copy) {
    const size_t piece = std::min<size_t>(size, 4 << 20);
    if (staging_.size() < piece) staging_ = PinnedMemory(piece);
    for (size_t offset = 0; offset < size; offset += piece) copy(offset, std::min(piece, size - offset));
  }

  // The device never waits between steps, since each finds its tokens there.
  void evaluate(Batch& batch) try {
    const BatchShape shape = transfers_.send(batch, pages_, states_);
    rowCopies_.begin(batch);
    hostRows_.send(batch, transfers_.order().rows);
    for (const Chunk& chunk : batch.chunks) copyPages(chunk);
    // A shape says nothing of snapshots, so a batch that has any shares no graph.
    const bool suitsGraph =
        shape.rows <= MostGraphRows && batch.snapshotPoints().empty() && weights_.offloaded.experts.matmuls().empty();
    for (int step = 0; step < batch.steps; step++) {
      if (step > 0 && !mayQueue(batch, step)) {
        batch.steps = step;
        break;
      }
      if (!batch.work.operationMs.empty()) {
        launchTimed(batch, shape);
      } else if (suitsGraph) {
        gpu_.stream.launch(graphFor(batch, shape));
      } else {
        launch(batch, shape, [](size_t) {});
      }
    }
    transfers_.receive(batch, workspace_.buffer(batch.entry->output));
    rowCopies_.finish();
  } catch (...) {
    gpu_.stream.abandon();
    throw;
  }

  // A batch that repeats has only a few steps queued at a time, so that it can end soon when it is interrupted.
  bool mayQueue(Batch& batch, int step) {
    const Event& oldest = stepEnds_[step % std::size(stepEnds_)];
    gpu_.stream.record(stepEnds_[(step - 1) % std::size(stepEnds_)]);
    if (step >= int(std::size(stepEnds_))) sleepUntil(oldest), batch.work.hostSyncs++;
    return !batch.isInterrupted();
  }

  void copyPages(const Chunk& chunk) {
    for (size_t group = 0; group < chunk.pages.size(); group++) {
      const PageList& list = chunk.pages[group];
      if (!list.copyFrom) continue;
      std::byte* to = pages_[group].get(list.at(chunk.position / PageTokens));
      gpu_.stream.copy(to, pages_[group].find(*list.copyFrom), layouts_[group].bytes, cudaMemcpyDeviceToDevice);
    }
  }

  Context contextFor(const BatchShape& shape, const std::vector<const Variant*>& variants) const {
    return {plan_,
            gpu_.stream,
            gpu_.limits,
            &tuning_,
            weights_,
            layouts_,
            workspace_,
            hostRows_,
            transfers_.rows(),
            shape,
            unsigned(shape.rows),
            variants};
  }

  // Queues one step, and calls `queued(index)` after the launches of each operation.
  void launch(Batch& batch, const BatchShape& shape, const std::function<void(size_t)>& queued) {
    const Entry& entry = *batch.entry;
    const std::vector<const Variant*> variants = variantsOf(shape);
    const std::vector<size_t> cuts = cutsOf(batch, variants);
    const std::vector<Fused> schedule = cuts.empty() ? schedules_.at(&entry) : fuse(plan_, entry, cuts);
    const size_t outputRowsStart = batch.outputRowsStart();
    Context context = contextFor(shape, variants);
    gpu_.stream.separate();  // the step before may be rewriting the rows
    rowCopies_.queueSnapshots(batch, 0);
    prepareRotations(context);
    for (const Fused& fused : schedule) {
      const Operation& operation = entry.operations[fused.index];
      if (const auto* attention = std::get_if<Attention>(&operation)) storeKeysAndValues(context, *attention, fused);
      if (fused.index >= outputRowsStart) context.rows = shape.outputRows;
      if (const auto* matmul = std::get_if<Matmul>(&operation); matmul && context.rows > 0)
        expertCopies_.queue(*matmul, int(context.rows), batch.work);
      if (context.rows > 0) std::visit([&](const auto& op) { execute(context, op, fused); }, operation);
      if (context.rows > 0 && entry.isMain) steer(context, fused.index + 1);
      rowCopies_.queueSnapshots(batch, fused.index + 1);
      queued(fused.index);
    }
    scanRows(context, entry.output);
    queued(entry.operations.size());
  }

  // By their slots. The first stands for the model itself.
  std::vector<const Variant*> variantsOf(const BatchShape& shape) const {
    std::vector<const Variant*> variants{nullptr};
    for (int id : shape.variants) variants.push_back(&findVariant(variants_, id));
    return variants;
  }

  // The points at which a buffer is read or steered from outside the plan, in order.
  static std::vector<size_t> cutsOf(const Batch& batch, std::span<const Variant* const> variants) {
    const std::vector<size_t> snapshots = batch.snapshotPoints();
    std::set<size_t> cuts(snapshots.begin(), snapshots.end());
    for (const Variant* variant : variants.subspan(1)) {
      for (const auto& [after, steering] : variant->steerings) cuts.insert(after);
    }
    return {cuts.begin(), cuts.end()};
  }

  void dropGraphsOf(int variant) {
    std::erase_if(graphs_, [&](const auto& graph) { return std::ranges::count(graph.first.variants, variant) > 0; });
  }

  const Graph& graphFor(Batch& batch, const BatchShape& shape) {
    if (const auto found = graphs_.find(shape); found != graphs_.end()) return found->second;
    if (graphs_.size() == MostGraphs) graphs_.clear();
    return graphs_.emplace(shape, gpu_.stream.capture([&] { launch(batch, shape, [](size_t) {}); })).first->second;
  }

  void launchTimed(Batch& batch, const BatchShape& shape) {
    Work& work = batch.work;
    while (marks_.size() <= work.operationMs.size()) marks_.push_back(makeEvent());
    std::vector<size_t> operations;
    gpu_.stream.record(marks_[0]);
    launch(batch, shape, [&](size_t index) {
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
  Tuning tuning_;
  std::vector<PageLayout> layouts_;  // for each page group
  std::vector<SlotPool> pages_;
  SlotPool states_;
  Workspace workspace_;
  Transfers transfers_;
  RowCopies rowCopies_;
  HostRows hostRows_;
  ExpertCopies expertCopies_;
  std::map<const Entry*, std::vector<Fused>> schedules_;
  std::map<int, Variant> variants_;
  std::map<BatchShape, Graph> graphs_;
  std::vector<Event> marks_;
  Event stepEnds_[3] = {makeEvent(), makeEvent(), makeEvent()};
  PinnedMemory staging_;  // for pages and states that are saved or loaded
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {}

  std::unique_ptr<Program> compile(const Plan& plan) override {
    if (!gpu_) gpu_.emplace(index_);
    return std::make_unique<CudaProgram>(plan, *gpu_);
  }

  std::optional<size_t> freeBytes() override {
    if (!gpu_) gpu_.emplace(index_);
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
