#include "kernels/attention.h"
#include "kernels/bidirectional.h"
#include "kernels/heads.h"
#include "operations/norm_settings.h"

namespace tokenstep::cuda {
namespace {

// Up to this many rows, spans have blocks of their own, as long as their results fit in the scratch.
constexpr unsigned MostSplitRows = 32;

// `op` may be null.
RopeSettings ropeSettings(const Context& context, const Rope* op) {
  if (!op) return {};
  return {context.workspace.rotations(op->table), int(context.plan.ropeTables[op->table].size()),
          op->pairs == Rope::Pairs::Adjacent, op->scale};
}

template <int Q>
void launchAttention(const Context& context, const AttentionArguments& arguments) {
  const CachePlace& place = arguments.place;
  const dim3 blocks(arguments.spans, place.heads * ceilDiv(arguments.queriesPerHead, Q), context.rows);
  context.stream.launch(attend<Q>, {blocks, SpanTokens, AttentionScratch<Q>::bytes(place.paddedSize)}, arguments);
}

size_t spanResultBytes(const Plan& plan, const Attention& op) {
  return size_t(plan.bufferWidths[op.query] / op.headSize) * (roundUp(op.headSize, 8) + 2) * sizeof(float);
}

}  // namespace

void prepareRotations(const Context& context) {
  for (int table = 0; table < int(context.plan.ropeTables.size()); table++) {
    context.stream.launch(
        computeRotations, {context.rows, RopeThreads},
        {context.deviceRows(), context.workspace.frequencies(table), context.workspace.rotations(table),
         int(context.plan.ropeTables[table].size()), !context.plan.hasAttention()});
  }
}

void execute(const Context& context, const Rope& op, const Fused&) {
  const RopeArguments arguments{ropeSettings(context, &op), context.buffer(op.buffer), op.headSize};
  const int pairs = arguments.buffer.width / op.headSize * arguments.rope.pairs;
  if (pairs > 0)
    context.stream.launch(rotateHeads, {dim3(ceilDiv(pairs, RopeThreads), context.rows), RopeThreads}, arguments);
}

void storeKeysAndValues(const Context& context, const Attention& op, const Fused& fused) {
  const CachePlace& place = context.cache(op.cache);
  int heads = 0;
  const auto group = [&](std::optional<BufferId> id, HeadSteps steps, Kept kept) {
    if (!id || (kept == Kept::No && !steps.norm && !steps.rope)) return HeadGroup{};
    const int count = kept == Kept::No ? context.buffer(*id).width / op.headSize : place.heads;
    heads += count;
    return HeadGroup{context.buffer(*id), count, normSettings(context, steps.norm), ropeSettings(context, steps.rope),
                     kept};
  };
  const HeadArguments arguments{{group(op.query, fused.query, Kept::No), group(op.key, fused.key, Kept::AsKeys),
                                 group(op.value, {}, Kept::AsValues)},
                                context.deviceRows(),
                                place};
  if (heads > 0 && context.rows > 0)
    context.stream.launch(finishHeads, {dim3(heads, context.rows), HeadThreads, sizeof(HeadScratch)}, arguments);
}

// One row at 256k positions, or 32 rows at 8k.
size_t scratchBytes(const Plan& plan, const Attention& op) { return 2048 * spanResultBytes(plan, op); }

void execute(const Context& context, const Attention& op, const Fused&) {
  if (!op.output) return;
  const Buffer queries = context.buffer(op.query);
  const int perHead = queries.width / op.headSize / context.cache(op.cache).heads, spans = context.shape.spans;
  const DeviceMemory& scratch = context.workspace.scratch;
  const bool isSplit = spans > 1 && context.rows <= MostSplitRows &&
                       spanResultBytes(context.plan, op) * spans * context.rows <= scratch.size();
  const AttentionArguments arguments{context.deviceRows(),
                                     queries,
                                     context.buffer(*op.output),
                                     context.cache(op.cache),
                                     perHead,
                                     op.scale,
                                     op.window,
                                     op.skipsFirst,
                                     op.seesBlock,
                                     context.weights.vector(op.sinks),
                                     isSplit ? scratch.at<float>() : nullptr,
                                     isSplit ? spans : 1};
  // Wide tiles read keys and values fewer times, and narrow ones give the GPU more to do at once.
  const int queryHeads = queries.width / op.headSize;
  const bool isFull = int64_t(queryHeads) * context.rows * arguments.spans >= 8 * context.multiprocessors;
  if (context.rows > MostSplitRows || (isFull && perHead > 4))
    launchAttention<8>(context, arguments);
  else if (isFull && perHead > 2)
    launchAttention<4>(context, arguments);
  else
    launchAttention<2>(context, arguments);
  if (isSplit) context.stream.launch(mergeSpans, {dim3(queryHeads, context.rows), SpanTokens}, arguments);
}

void execute(const Context& context, const Bidirectional& op, const Fused&) {
  const Buffer queries = context.buffer(op.query);
  const dim3 blocks(context.rows, queries.width / op.headSize);
  context.stream.launch(attendText, {blocks, SpanTokens, BidirectionalScratch::bytes(op.headSize)},
                        {context.deviceRows(), queries, context.buffer(op.key), context.buffer(op.value),
                         context.buffer(op.output), op.headSize, op.scale});
}

}  // namespace tokenstep::cuda
