#include "kernels/elementwise.h"
#include "kernels/route.h"
#include "kernels/rowwise.h"
#include "operations/norm_settings.h"

namespace tokenstep::cuda {
namespace {

void launchElements(const Context& context, void (*kernel)(ElementArguments), const ElementArguments& arguments) {
  context.stream.launch(kernel, {dim3(ceilDiv(arguments.output.width, ElementThreads), context.rows), ElementThreads},
                        arguments);
}

}  // namespace

void execute(const Context& context, const Embed& op, const Fused&) {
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
  launchElements(context, gate,
                 {context.buffer(op.input), context.buffer(op.gate), context.buffer(op.output), op.activation, op.add});
}

void execute(const Context& context, const Mix& op, const Fused&) {
  launchElements(
      context, mix,
      {context.buffer(op.input), context.buffer(op.weights), context.buffer(op.output), Activation::None, op.add});
}

void execute(const Context& context, const Concat& op, const Fused&) {
  Buffer part = context.buffer(op.output);
  for (BufferId id : op.inputs) {
    part.width = context.buffer(id).width;
    launchElements(context, copyRows, {context.buffer(id), {}, part, Activation::None, false});
    part.values += part.width;
  }
}

void execute(const Context& context, const Hadamard& op, const Fused&) {
  const Buffer input = context.buffer(op.input);
  context.stream.launch(hadamard, {dim3(input.width / op.size, context.rows), ElementThreads, op.size * sizeof(float)},
                        {input, context.buffer(op.output), context.weights.vector(op.signs), op.size,
                         op.signed_ == Hadamard::Signed::After});
}

void execute(const Context& context, const Route& op, const Fused&) {
  context.stream.launch(
      route, {context.rows, Warp, op.count * sizeof(int)},
      {context.buffer(op.input), context.buffer(op.choices), context.buffer(op.output), op.over == Route::Over::All});
}

bool kernelsOverlap() {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, embed));
  return attributes.ptxVersion >= 90;
}

}  // namespace tokenstep::cuda
