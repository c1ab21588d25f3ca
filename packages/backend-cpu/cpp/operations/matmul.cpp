#include <numeric>

#include "operations/low_rank.h"
#include "operations/operations.h"
#include "system/stopwatch.h"

namespace tokenstep::cpu {
namespace {

// Some segments that meet the same slab, and so share the reading of its weights.
struct Run {
  int slab, first, count;
};

// The segments of every row, numbered row by row, in the order of their slabs. A plain matmul has one in each row.
struct Segments {
  std::vector<int> order;
  std::vector<Run> runs;

  Segments(const Context& context, const Matmul& op) : order(size_t(context.rows()) * op.segments) {
    const auto slabOf = [&](int number) {
      const int row = number / op.segments, segment = number % op.segments;
      return op.choices ? int(context.workspace.buffer(*op.choices)[row][segment]) : segment;
    };
    std::iota(order.begin(), order.end(), 0);
    if (op.slabs > 1) std::ranges::stable_sort(order, {}, slabOf);
    for (int index = 0; index < int(order.size()); index++) {
      const int slab = slabOf(order[index]);
      if (runs.empty() || runs.back().slab != slab || runs.back().count == TileRows) runs.push_back({slab, index, 0});
      runs.back().count++;
    }
  }
};

// The input of each segment, in order, in the form that each of a matmul's weights' formats takes.
class Inputs {
 public:
  Inputs(const Context& context, const Matmul& op, const Segments& segments) : context_(context) {
    for (const Product& product : op.products) {
      prepare(op, segments, product.weight);
      if (product.gate) prepare(op, segments, *product.gate);
    }
    if (!quantizers_.empty()) {
      context.forEachRow([&](int row) {
        for (const auto& quantizeRow : quantizers_) quantizeRow(row);
      });
    }
    context.finishDeferred();
  }

  void multiply(WeightId id, int firstOutput, int outputs, Run run, Tile& tile, int tiling) const {
    const Weight& weight = context_.plan.weights[id];
    const int format = weight.loaded->id;
    context_.kernels.formats[format].multiply(context_.weights.panel(id, run.slab, firstOutput),
                                              ceilDiv(outputs, Lanes), weight.columns,
                                              inputs_[format].data() + run.first, run.count, tile, tiling);
  }

 private:
  void prepare(const Matmul& op, const Segments& segments, WeightId weight) {
    const int format = context_.plan.weights[weight].loaded->id, columns = context_.plan.weights[weight].columns;
    if (!inputs_[format].empty()) return;
    const FormatKernels& kernels = context_.kernels.formats[format];
    const int parts = op.sharesInput ? 1 : op.segments;
    const size_t stride = kernels.quantize ? roundUp(kernels.quantizedBytes(columns), CacheLine) : 0;
    Memory& memory = context_.workspace.quantized[format];
    memory.reserve(stride * parts * context_.rows());
    const auto floats = [=, rows = context_.workspace.buffer(op.input)](int row, int part) {
      return rows[row] + part * columns;
    };
    const auto quantized = [=, start = memory.data()](int row, int part) {
      return start + (size_t(row) * parts + part) * stride;
    };

    inputs_[format].reserve(segments.order.size());
    for (int number : segments.order) {
      const int row = number / op.segments, part = number % parts;
      inputs_[format].push_back(kernels.quantize ? static_cast<void*>(quantized(row, part)) : floats(row, part));
    }
    if (!kernels.quantize) return;
    quantizers_.push_back([=, quantize = kernels.quantize](int row) {
      for (int part = 0; part < parts; part++) quantize(floats(row, part), columns, quantized(row, part));
    });
  }

  const Context& context_;
  std::array<std::vector<const void*>, AllFormats::Count> inputs_;
  std::vector<std::function<void(int row)>> quantizers_;  // one for each format
};

void scaleTile(Tile& sums, int rows, int outputs, float scale) {
  for (int row = 0; row < rows; row++) {
    for (int output = 0; output < outputs; output++) sums[row][output] *= scale;
  }
}

// Whole tiles, unless that leaves too few tasks for the threads to finish together.
int outputsPerTask(const Context& context, const Matmul& op, int runs) {
  constexpr int TasksPerThread = 12;
  int64_t outputs = 0;
  for (const Product& product : op.products) outputs += context.width(product.output) / op.segments;
  int step = TileOutputs;
  while (step > Lanes && outputs / step * runs < TasksPerThread * context.pool.threads()) step /= 2;
  return step;
}

Tuner& tunerFor(const Context& context, const Matmul& op, const Segments& segments) {
  // Up to here, each count of rows fits the tiles in its own way, and the product waits for memory, which more threads
  // may only crowd.
  constexpr int FewRows = 16;
  const Weight& weight = context.plan.weights[op.products[0].weight];
  const int rows = ceilDiv(int(segments.order.size()), int(segments.runs.size())), threads = context.pool.threads();
  int outputs = 0;
  for (const Product& product : op.products) outputs += context.width(product.output) * (product.gate ? 2 : 1);
  const int roughRows = rows <= FewRows ? rows : rows / FewRows * FewRows;
  const std::array shape{int(weight.loaded->id), weight.columns, outputs, roughRows};
  const int tilings = context.kernels.formats[weight.loaded->id].choices(rows);
  return context.workspace.tuners.try_emplace(shape, tilings, rows < FewRows ? 1 : threads, threads).first->second;
}

// Calls `multiply(runs)` until all are done. Experts that are cached go first, while the others are read from disk.
void asWeightsArrive(const Context& context, const Matmul& op, const std::vector<Run>& all, const auto& multiply) {
  ExpertCache& cache = context.weights.offloaded.experts;
  if (cache.weightsOf(op).empty()) return multiply(all);
  WeightReads& counts = context.workspace.batch->work.weightReads;
  if (cache.beginsLayer(op)) {
    std::vector<int> rowsOfSlab(op.slabs);
    for (Run run : all) rowsOfSlab[run.slab] += run.count;
    cache.hold(op, rowsOfSlab, counts);
  }
  for (std::vector<Run> runs = all; !runs.empty();) {
    std::vector<Run> ready, later;
    for (Run run : runs) (cache.isReady(op, run.slab) ? ready : later).push_back(run);
    ready.empty() ? cache.await(op, later[0].slab, counts) : multiply(ready);
    runs = std::move(later);
  }
}

}  // namespace

void execute(const Context& context, const Matmul& op) {
  if (op.choices) context.finishDeferred();
  if (context.rows() == 0) return context.finishDeferred();
  const Segments segments(context, op);
  const Inputs inputs(context, op, segments);
  const LowRankTerms terms(context, op);
  const int step = outputsPerTask(context, op, int(segments.runs.size()));
  const auto widthOf = [&](const Product& product) { return context.width(product.output) / op.segments; };
  int steps = 0;
  for (const Product& product : op.products) steps += ceilDiv(widthOf(product), step);

  Tuner& tuner = tunerFor(context, op, segments);
  const Way way = tuner.next();

  // Neighbouring tasks share their weights, which are then read from memory once, or else go on through one slab.
  const auto runTask = [&](std::span<const Run> runs, int task) {
    const int runCount = int(runs.size());
    const Run run = runs[op.slabs > 1 ? task / steps : task % runCount];
    const Product* product = op.products.data();
    int firstOutput = (op.slabs > 1 ? task % steps : task / runCount) * step;
    for (; firstOutput >= widthOf(*product); product++) firstOutput -= roundUp(widthOf(*product), step);
    const int width = widthOf(*product), count = std::min(step, width - firstOutput);

    float* outputs[TileRows];
    for (int index = 0; index < run.count; index++) {
      const int number = segments.order[run.first + index];
      outputs[index] = context.workspace.buffer(product->output)[number / op.segments] + number % op.segments * width;
    }
    alignas(CacheLine) Tile values, gates;
    const auto multiply = [&](WeightId weight, std::optional<WeightId> scales, Tile& sums) {
      inputs.multiply(weight, firstOutput, count, run, sums, way.tiling);
      if (scales) scaleTile(sums, run.count, count, context.weights.vector(*scales)[run.slab]);
      terms.addTo(sums, weight, run.first, run.count, firstOutput, count);
    };
    if (product->gate) multiply(*product->gate, product->gateScales, gates);
    multiply(product->weight, product->scales, values);
    const float* bias = product->bias ? context.weights.vector(*product->bias) + size_t(run.slab) * width : nullptr;
    context.kernels.finishTile({&values, product->gate ? &gates : nullptr, bias, product->activation, product->add,
                                outputs, run.count, firstOutput, count});
  };
  double milliseconds = 0;
  asWeightsArrive(context, op, segments.runs, [&](std::span<const Run> runs) {
    const Stopwatch stopwatch(milliseconds);
    context.pool.forEach(steps * int(runs.size()), [&](int task) { runTask(runs, task); }, way.threads);
  });
  tuner.record(milliseconds / 1000 / context.rows());
}

}  // namespace tokenstep::cpu
