#include "kernels/elementwise.h"
#include "kernels/route.h"
#include "kernels/rowwise.h"
#include "operations/norm_settings.h"

namespace tokenstep::cuda {
namespace {

// A thread for each of `width` elements of every row.
template <class Arguments>
void launchElements(const Context& context, void (*kernel)(Arguments), int width,
                    const std::type_identity_t<Arguments>& arguments) {
  context.stream.launch(kernel, {dim3(ceilDiv(width, ElementThreads), context.rows), ElementThreads}, arguments);
}

// For an operation that the host has computed.
void takeFromHost(const Context& context, const auto& op, float factor = 1, bool add = false) {
  const Buffer output = context.buffer(op.output);
  launchElements(context, scale, output.width,
                 {context.deviceRows(), context.hostRows.of(&op), output, nullptr, factor, 0, 0, false, add});
}

}  // namespace

void execute(const Context& context, const Ngram& op, const Fused&) { takeFromHost(context, op); }

void execute(const Context& context, const Phrase& op, const Fused&) { takeFromHost(context, op); }

void execute(const Context& context, const Embed& op, const Fused&) {
  if (context.plan.weights[op.table].isOnDisk) return takeFromHost(context, op, op.scale, op.add);
  const Buffer output = context.buffer(op.output);
  context.stream.launch(
      embed, {dim3(ceilDiv(output.width, RowwiseThreads), context.rows), RowwiseThreads},
      {context.deviceRows(), context.weights.matrix(op.table), context.plan.weights[op.table].loaded->id, output,
       op.by == Embed::By::Position, op.add, op.scale});
}

void execute(const Context& context, const Norm& op, const Fused&) {
  const NormSettings norm = normSettings(context, &op);
  const Buffer input = context.buffer(op.input);
  context.stream.launch(normalize,
                        {dim3(input.width / norm.size, context.rows), RowwiseThreads, NormScratch::bytes(norm)},
                        {norm, input, context.buffer(op.output), op.add});
}

void execute(const Context& context, const Gate& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  launchElements(context, gate, output.width,
                 {context.buffer(op.input), context.buffer(op.gate), output, op.activation, op.add, op.limit});
}

void execute(const Context& context, const Scale& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  launchElements(context, scale, output.width,
                 {context.deviceRows(), context.buffer(op.input), output, context.weights.vector(op.weight), op.factor,
                  op.cap, op.period, op.isPerElement, op.add});
}

void execute(const Context& context, const Mix& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  const Buffer weights = op.weights ? context.buffer(*op.weights) : Buffer{nullptr, op.segments, 0};
  launchElements(context, mix, output.width, {context.buffer(op.input), weights, output, Activation::None, op.add});
}

void execute(const Context& context, const Spread& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  launchElements(context, spread, output.width,
                 {context.buffer(op.input), context.buffer(op.weights), output, op.factor, op.add});
}

void execute(const Context& context, const Affinity& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  context.stream.launch(affinity, {dim3(output.width, context.rows), Warp},
                        {context.buffer(op.query), context.buffer(op.key), output, op.headSize});
}

void execute(const Context& context, const Concat& op, const Fused&) {
  Buffer output = context.buffer(op.output);
  for (BufferId id : op.inputs) {
    const Buffer input = context.buffer(id);
    const int size = input.width / op.heads;
    launchElements(context, copyRuns, input.width, {input, output, op.heads, size, size, output.width / op.heads});
    output.values += size;
  }
}

void execute(const Context& context, const Narrow& op, const Fused&) {
  Buffer input = context.buffer(op.input);
  input.values += op.first;
  const Buffer output = context.buffer(op.output);
  launchElements(context, copyRuns, output.width,
                 {input, output, output.width / op.count, op.count, op.headSize, op.count});
}

void execute(const Context& context, const Hadamard& op, const Fused&) {
  const Buffer input = context.buffer(op.input);
  context.stream.launch(hadamard, {dim3(input.width / op.size, context.rows), ElementThreads, op.size * sizeof(float)},
                        {input, context.buffer(op.output), context.weights.vector(op.signs), op.size,
                         op.signed_ == Hadamard::Signed::After});
}

void execute(const Context& context, const Route& op, const Fused&) {
  const Buffer scores = context.buffer(op.input);
  context.stream.launch(
      route, {context.rows, Warp, RouteScratch::bytes(op, scores.width)},
      {op, scores, context.buffer(op.choices), context.buffer(op.output), context.weights.vector(op.bias)});
}

bool kernelsOverlap() {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, embed));
  return attributes.ptxVersion >= 90;
}

}  // namespace tokenstep::cuda
