#include <numeric>

#include "operations/low_rank.h"
#include "operations/operations.h"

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
  }

  void multiply(WeightId id, int firstOutput, int outputs, Run run, Tile& tile) const {
    const Weight& weight = context_.plan.weights[id];
    const int format = weight.loaded->id;
    context_.kernels.formats[format].multiply(context_.weights.panel(id, run.slab, firstOutput),
                                              ceilDiv(outputs, Lanes), weight.columns,
                                              inputs_[format].data() + run.first, run.count, tile);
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
    const auto floats = [&](int row, int part) { return context_.workspace.buffer(op.input)[row] + part * columns; };
    const auto quantized = [&](int row, int part) { return memory.data() + (size_t(row) * parts + part) * stride; };

    inputs_[format].reserve(segments.order.size());
    for (int number : segments.order) {
      const int row = number / op.segments, part = number % parts;
      inputs_[format].push_back(kernels.quantize ? static_cast<void*>(quantized(row, part)) : floats(row, part));
    }
    if (!kernels.quantize) return;
    context_.forEachRow([&](int row) {
      for (int part = 0; part < parts; part++) kernels.quantize(floats(row, part), columns, quantized(row, part));
    });
  }

  const Context& context_;
  std::array<std::vector<const void*>, AllFormats::Count> inputs_;
};

// Whole tiles, unless that leaves too few tasks for the threads to finish together.
int outputsPerTask(const Context& context, const Matmul& op, int runs) {
  constexpr int TasksPerThread = 12;
  int64_t outputs = 0;
  for (const Product& product : op.products) outputs += context.width(product.output) / op.segments;
  int step = TileOutputs;
  while (step > Lanes && outputs / step * runs < TasksPerThread * context.pool.threads()) step /= 2;
  return step;
}

}  // namespace

void execute(const Context& context, const Matmul& op) {
  const Segments segments(context, op);
  const Inputs inputs(context, op, segments);
  const LowRankTerms terms(context, op);
  const int runs = int(segments.runs.size()), step = outputsPerTask(context, op, runs);
  const auto widthOf = [&](const Product& product) { return context.width(product.output) / op.segments; };
  int steps = 0;
  for (const Product& product : op.products) steps += ceilDiv(widthOf(product), step);

  // Neighbouring tasks share their weights, which are then read from memory once, or else go on through one slab.
  context.pool.forEach(steps * runs, [&](int task) {
    const Run run = segments.runs[op.slabs > 1 ? task / steps : task % runs];
    const Product* product = op.products.data();
    int firstOutput = (op.slabs > 1 ? task % steps : task / runs) * step;
    for (; firstOutput >= widthOf(*product); product++) firstOutput -= roundUp(widthOf(*product), step);
    const int width = widthOf(*product), count = std::min(step, width - firstOutput);

    float* outputs[TileRows];
    for (int index = 0; index < run.count; index++) {
      const int number = segments.order[run.first + index];
      outputs[index] = context.workspace.buffer(product->output)[number / op.segments] + number % op.segments * width;
    }
    alignas(CacheLine) Tile values, gates;
    const auto multiply = [&](WeightId weight, Tile& sums) {
      inputs.multiply(weight, firstOutput, count, run, sums);
      terms.addTo(sums, weight, run.first, run.count, firstOutput, count);
    };
    if (product->gate) multiply(*product->gate, gates);
    multiply(product->weight, values);
    context.kernels.finishTile({&values, product->gate ? &gates : nullptr, context.weights.vector(product->bias),
                                product->activation, product->add, outputs, run.count, firstOutput, count});
  });
}

}  // namespace tokenstep::cpu
