#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

// The input of a matmul, in the form that each of its weights' formats takes.
class Inputs {
 public:
  Inputs(const Context& context, const Matmul& op) : context_(context), input_(op.input) {
    for (const Product& product : op.products) {
      prepare(product.weight);
      if (product.gate) prepare(*product.gate);
    }
  }

  void multiply(WeightId weight, int firstOutput, int outputs, int firstRow, int rows, Tile& tile) const {
    const int format = formatOf(weight);
    context_.kernels.formats[format].multiply(context_.weights.panel(weight, firstOutput), ceilDiv(outputs, Lanes),
                                              context_.width(input_), rows_[format].data() + firstRow, rows, tile);
  }

 private:
  int formatOf(WeightId weight) const { return context_.plan.weights[weight].loaded->id; }

  void prepare(WeightId weight) {
    const int format = formatOf(weight), columns = context_.width(input_);
    std::vector<const void*>& rows = rows_[format];
    if (!rows.empty()) return;
    float* const* floats = context_.workspace.buffer(input_);
    rows.assign(floats, floats + context_.rows());

    const FormatKernels& kernels = context_.kernels.formats[format];
    if (!kernels.quantize) return;
    const size_t stride = roundUp(kernels.quantizedBytes(columns), CacheLine);
    Memory& memory = context_.workspace.quantized[format];
    memory.reserve(stride * context_.rows());
    context_.forEachRow([&](int row) {
      kernels.quantize(floats[row], columns, memory.data() + row * stride);
      rows[row] = memory.data() + row * stride;
    });
  }

  const Context& context_;
  BufferId input_;
  std::array<std::vector<const void*>, AllFormats::Count> rows_;
};

// Whole tiles, unless that leaves too few tasks for the threads to finish together.
int outputsPerTask(const Context& context, const Matmul& op, int rowTiles) {
  constexpr int TasksPerThread = 12;
  int64_t outputs = 0;
  for (const Product& product : op.products) outputs += context.width(product.output);
  int step = TileOutputs;
  while (step > Lanes && outputs / step * rowTiles < TasksPerThread * context.pool.threads()) step /= 2;
  return step;
}

}  // namespace

void execute(const Context& context, const Matmul& op) {
  const Inputs inputs(context, op);
  const int rowTiles = ceilDiv(context.rows(), TileRows), step = outputsPerTask(context, op, rowTiles);
  const auto stepsOf = [&](const Product& product) { return ceilDiv(context.width(product.output), step); };
  int steps = 0;
  for (const Product& product : op.products) steps += stepsOf(product);

  // Neighbouring tasks share their weights, which are then read from memory once.
  context.pool.forEach(steps * rowTiles, [&](int task) {
    const Product* product = op.products.data();
    int index = task / rowTiles;
    for (; index >= stepsOf(*product); product++) index -= stepsOf(*product);
    const int firstOutput = index * step, outputs = std::min(step, context.width(product->output) - firstOutput);
    const int firstRow = task % rowTiles * TileRows, rows = std::min(TileRows, context.rows() - firstRow);

    alignas(CacheLine) Tile values, gates;
    if (product->gate) inputs.multiply(*product->gate, firstOutput, outputs, firstRow, rows, gates);
    inputs.multiply(product->weight, firstOutput, outputs, firstRow, rows, values);
    context.kernels.finishTile({&values, product->gate ? &gates : nullptr, context.weights.vector(product->bias),
                                product->activation, product->add, context.workspace.buffer(product->output) + firstRow,
                                rows, firstOutput, outputs});
  });
}

}  // namespace tokenstep::cpu
