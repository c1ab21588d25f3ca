#include "kernels/convolve.h"
#include "kernels/recurrence.h"
#include "kernels/summary.h"
#include "operations/operations.h"

namespace tokenstep::cuda {
namespace {

void launchConvolution(const Context& context, const ConvolveArguments& arguments) {
  const unsigned chunks = context.shape.chunks, steps = std::min(32u, ceilDiv(context.rows, chunks));
  const dim3 blocks(ceilDiv(int(arguments.state.journalRow), ConvolveThreads), chunks, steps);
  context.stream.launch(convolve, {blocks, ConvolveThreads}, arguments);
}

template <class Rule>
void launchRecurrence(const Context& context, const RecurrenceArguments<Rule>& arguments) {
  const auto& op = arguments.rule.op;
  const dim3 blocks(arguments.heads * arguments.pieces * ceilDiv(op.valueSize, Warp), context.shape.chunks);
  context.stream.launch(recur<Rule>, {blocks, RecurrenceThreads, recurrenceSharedBytes(op.keySize)}, arguments);
}

}  // namespace

void execute(const Context& context, const Convolve& op, const Fused&) {
  launchConvolution(context,
                    {context.deviceChunks(), context.buffer(op.input), context.buffer(op.output), op.state,
                     context.weights.vector(op.taps), context.weights.vector(op.bias), op.activation, op.dilation});
}

void execute(const Context& context, const Delay& op, const Fused&) {
  const auto buffer = [&](std::optional<BufferId> id) { return id ? context.buffer(*id) : Buffer{}; };
  launchConvolution(context, {context.deviceChunks(), buffer(op.input), buffer(op.output), op.state, nullptr, nullptr,
                              Activation::None});
}

void execute(const Context& context, const Delta& op, const Fused&) {
  launchRecurrence<DeltaRule>(context, {{op, context.weights.vector(op.rate), context.weights.vector(op.bias)},
                                        context.deviceChunks(),
                                        {context.buffer(op.input), context.buffer(op.alpha), context.buffer(op.beta)},
                                        context.buffer(op.output),
                                        op.valueHeads,
                                        1});
}

void execute(const Context& context, const Mamba& op, const Fused&) {
  const Weights& weights = context.weights;
  launchRecurrence<MambaRule>(context, {{op, weights.vector(op.rate), weights.vector(op.bias), weights.vector(op.skip)},
                                        context.deviceChunks(),
                                        {context.buffer(op.input), context.buffer(op.step), {}},
                                        context.buffer(op.output),
                                        op.heads,
                                        1});
}

void execute(const Context& context, const Summary& op, const Fused&) {
  const Buffer input = context.buffer(op.input), trigger = op.trigger ? context.buffer(*op.trigger) : Buffer{};
  context.stream.launch(summarize, {context.shape.chunks, SummaryThreads, 2 * input.width * sizeof(float)},
                        {op, context.deviceChunks(), input, trigger, context.buffer(op.output)});
}

size_t scratchBytes(const Plan& plan, const Hebbian& op) {
  return sizeof(float) * BatchRows * ceilDiv(op.keySize, PieceInputs) * plan.bufferWidths[op.output];
}

void execute(const Context& context, const Hebbian& op, const Fused&) {
  const Buffer output = context.buffer(op.output);
  const int pieces = ceilDiv(op.keySize, PieceInputs);
  const Buffer sums{context.workspace.scratch.at<float>(), pieces * output.width, pieces * output.width};
  launchRecurrence<HebbianRule>(context, {{op, context.weights.vector(op.decay)},
                                          context.deviceChunks(),
                                          {context.buffer(op.key), context.buffer(op.value), {}},
                                          sums,
                                          op.heads,
                                          pieces});
  context.stream.launch(addHebbianPieces,
                        {dim3(ceilDiv(output.width, RecurrenceThreads), context.rows), RecurrenceThreads},
                        {sums, output});
}

}  // namespace tokenstep::cuda
