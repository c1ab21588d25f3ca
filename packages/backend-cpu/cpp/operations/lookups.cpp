#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

void fillOnHost(const Context& context, const auto& op, float* const* outputs) {
  context.weights.offloaded.lookups.fill(op, {*context.workspace.batch, context.workspace.rows, outputs});
}

// The rows of a table on disk, end to end, or none for a table in memory.
std::vector<float> readFromDisk(const Context& context, const Embed& op) {
  if (!context.plan.weights[op.table].isOnDisk) return {};
  const size_t width = context.width(op.output);
  std::vector<float> values(context.rows() * width);
  std::vector<float*> rows;
  for (int row = 0; row < context.rows(); row++) rows.push_back(&values[row * width]);
  fillOnHost(context, op, rows.data());
  return values;
}

}  // namespace

void execute(const Context& context, const Embed& op) {
  context.deferEachRow([read = readFromDisk(context, op), &context, &op](int row) {
    const BatchRow& source = context.workspace.rows[row];
    const size_t width = context.width(op.output);
    float* output = context.workspace.buffer(op.output)[row];
    std::vector<float> addend(op.add ? width : 0);
    float* values = op.add ? addend.data() : output;
    if (read.empty()) {
      context.weights.decodeRow(op.table, op.by == Embed::By::Position ? source.position : source.token, values);
    } else {
      std::copy_n(&read[row * width], width, values);
    }
    if (op.scale != 1) {
      for (size_t column = 0; column < width; column++) values[column] *= op.scale;
    }
    for (size_t column = 0; column < addend.size(); column++) output[column] += addend[column];
  });
}

void execute(const Context& context, const Ngram& op) { fillOnHost(context, op, context.workspace.buffer(op.output)); }

void execute(const Context& context, const Phrase& op) { fillOnHost(context, op, context.workspace.buffer(op.output)); }

}  // namespace tokenstep::cpu
