#include "operations/operations.h"
#include "recipe/affinity.h"

namespace tokenstep::cpu {

bool joinsDeferred(const Operation& operation) {
  const auto isAnyOf = [&]<class... Ops>() { return (std::holds_alternative<Ops>(operation) || ...); };
  return isAnyOf.operator()<Embed, Norm, Rope, Gate, Scale, Concat, Narrow, Hadamard, Mix, Spread, Affinity, Matmul>();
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

void execute(const Context& context, const Scale& op) {
  const float* weights = context.weights.vector(op.weight);
  context.deferEachRow([=, &context, &op](int row) {
    const Workspace& workspace = context.workspace;
    const int index = op.period ? workspace.rows[row].position / op.period : 0;
    const float factor = weights && !op.isPerElement ? op.factor * weights[index] : op.factor;
    context.kernels.scale(op, workspace.buffer(op.input)[row], factor, op.isPerElement ? weights : nullptr,
                          context.width(op.input), workspace.buffer(op.output)[row]);
  });
}

void execute(const Context& context, const Concat& op) {
  context.deferEachRow([=, &context, &op](int row) {
    float* output = context.workspace.buffer(op.output)[row];
    for (int head = 0; head < op.heads; head++) {
      for (BufferId input : op.inputs) {
        const int size = context.width(input) / op.heads;
        output = std::copy_n(context.workspace.buffer(input)[row] + head * size, size, output);
      }
    }
  });
}

void execute(const Context& context, const Narrow& op) {
  context.deferEachRow([=, &context, &op](int row) {
    const float* input = context.workspace.buffer(op.input)[row];
    float* output = context.workspace.buffer(op.output)[row];
    for (int head = 0, width = context.width(op.input); head < width; head += op.headSize) {
      for (int index = 0; index < op.count; index++) *output++ = input[head + op.first + index];
    }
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
  const std::vector<float> equal(op.weights ? 0 : op.segments, 1 / float(std::max(1, op.segments)));
  context.deferEachRow([=, &context, &op](int row) {
    const Workspace& workspace = context.workspace;
    std::span<const float> weights = equal;
    if (op.weights) weights = {workspace.buffer(*op.weights)[row], size_t(context.width(*op.weights))};
    context.kernels.mix(op, workspace.buffer(op.input)[row], weights, context.width(op.output),
                        workspace.buffer(op.output)[row]);
  });
}

void execute(const Context& context, const Spread& op) {
  context.deferEachRow([&context, &op](int row) {
    const Workspace& workspace = context.workspace;
    const int width = context.width(op.input);
    const Scale each{.add = op.add};
    for (int segment = 0; segment < context.width(op.weights); segment++) {
      context.kernels.scale(each, workspace.buffer(op.input)[row],
                            op.factor * workspace.buffer(op.weights)[row][segment], nullptr, width,
                            workspace.buffer(op.output)[row] + segment * width);
    }
  });
}

void execute(const Context& context, const Affinity& op) {
  context.deferEachRow([&context, &op](int row) {
    const float *query = context.workspace.buffer(op.query)[row], *key = context.workspace.buffer(op.key)[row];
    for (int head = 0; head < context.width(op.output); head++, query += op.headSize, key += op.headSize) {
      const float dot = sumByLanes(op.headSize, [&](int index, float sum) { return sum + query[index] * key[index]; });
      context.workspace.buffer(op.output)[row][head] = affinityOf(dot, op.headSize);
    }
  });
}

}  // namespace tokenstep::cpu
