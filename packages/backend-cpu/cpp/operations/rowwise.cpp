#include "operations/operations.h"

namespace tokenstep::cpu {

void execute(const Context& context, const Embed& op) {
  context.forEachRow([&](int row) {
    const Row& source = context.workspace.rows[row];
    float* output = context.workspace.buffer(op.output)[row];
    std::vector<float> addend(op.add ? context.width(op.output) : 0);
    context.weights.decodeRow(op.table, op.byPosition ? source.position : source.token,
                              op.add ? addend.data() : output);
    for (size_t column = 0; column < addend.size(); column++) output[column] += addend[column];
  });
}

void execute(const Context& context, const Norm& op) {
  const int size = context.plan.weights[op.weight].columns;
  const float *weight = context.weights.vector(op.weight), *bias = context.weights.vector(op.bias);
  context.forEachRow([&](int row) {
    float *input = context.workspace.buffer(op.input)[row], *output = context.workspace.buffer(op.output)[row];
    for (int first = 0; first < context.width(op.input); first += size) {
      context.kernels.norm(op, input + first, size, weight, bias, output + first);
    }
  });
}

void execute(const Context& context, const Rope& op) {
  const int pairs = int(context.plan.ropeTables[op.table].size());
  context.forEachRow([&](int row) {
    float* values = context.workspace.buffer(op.buffer)[row];
    context.kernels.rope(op, context.workspace.rotations(op.table, row), pairs, values, context.width(op.buffer));
  });
}

}  // namespace tokenstep::cpu
