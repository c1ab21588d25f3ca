#include "operations/operations.h"

namespace tokenstep::cpu {

bool joinsDeferred(const Operation& operation) {
  const auto isAnyOf = [&]<class... Ops>() { return (std::holds_alternative<Ops>(operation) || ...); };
  return isAnyOf.operator()<Embed, Norm, Rope, Gate, Concat, Hadamard, Mix, Matmul>();
}

void execute(const Context& context, const Embed& op) {
  context.deferEachRow([=, &context, &op](int row) {
    const BatchRow& source = context.workspace.rows[row];
    float* output = context.workspace.buffer(op.output)[row];
    std::vector<float> addend(op.add ? context.width(op.output) : 0);
    float* values = op.add ? addend.data() : output;
    context.weights.decodeRow(op.table, op.by == Embed::By::Position ? source.position : source.token, values);
    if (op.scale != 1) {
      for (int column = 0; column < context.width(op.output); column++) values[column] *= op.scale;
    }
    for (size_t column = 0; column < addend.size(); column++) output[column] += addend[column];
  });
}

void execute(const Context& context, const Norm& op) {
  const float *weight = context.weights.vector(op.weight), *bias = context.weights.vector(op.bias);
  context.deferEachRow([=, &context, &op](int row) {
    float *input = context.workspace.buffer(op.input)[row], *output = context.workspace.buffer(op.output)[row];
    for (int first = 0; first < context.width(op.input); first += op.size) {
      context.kernels.norm(op, input + first, weight, bias, output + first);
    }
  });
}

void execute(const Context& context, const Rope& op) {
  const int pairs = int(context.plan.ropeTables[op.table].size());
  context.deferEachRow([=, &context, &op](int row) {
    float* values = context.workspace.buffer(op.buffer)[row];
    context.kernels.rope(op, context.workspace.rotations(op.table, row), pairs, values, context.width(op.buffer));
  });
}

void execute(const Context& context, const Gate& op) {
  context.deferEachRow([=, &context, &op](int row) {
    const Workspace& workspace = context.workspace;
    context.kernels.gate(op, workspace.buffer(op.input)[row], workspace.buffer(op.gate)[row],
                         context.width(op.gate) == 1, context.width(op.input), workspace.buffer(op.output)[row]);
  });
}

void execute(const Context& context, const Concat& op) {
  context.deferEachRow([=, &context, &op](int row) {
    float* output = context.workspace.buffer(op.output)[row];
    for (BufferId input : op.inputs)
      output = std::copy_n(context.workspace.buffer(input)[row], context.width(input), output);
  });
}

void execute(const Context& context, const Hadamard& op) {
  const float* signs = context.weights.vector(op.signs);
  context.deferEachRow([=, &context, &op](int row) {
    float *input = context.workspace.buffer(op.input)[row], *output = context.workspace.buffer(op.output)[row];
    for (int first = 0; first < context.width(op.input); first += op.size) {
      context.kernels.hadamard(op, input + first, signs + first, output + first);
    }
  });
}

void execute(const Context& context, const Mix& op) {
  context.deferEachRow([=, &context, &op](int row) {
    const Workspace& workspace = context.workspace;
    const std::span<const float> weights(workspace.buffer(op.weights)[row], context.width(op.weights));
    context.kernels.mix(op, workspace.buffer(op.input)[row], weights, context.width(op.output),
                        workspace.buffer(op.output)[row]);
  });
}

}  // namespace tokenstep::cpu
