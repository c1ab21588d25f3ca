#include <bit>

#include "kernels/attention.h"
#include "kernels/attention_tile.h"
#include "kernels/bidirectional.h"
#include "kernels/heads.h"
#include "kernels/indexer.h"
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
void launchAttention(const Context& context, const AttentionArguments& arguments, unsigned rows) {
  const CachePlace& place = arguments.place;
  const dim3 blocks(arguments.spans, place.heads * ceilDiv(arguments.queriesPerHead, Q), rows);
  context.stream.launch(attend<Q>, {blocks, SpanTokens, AttentionScratch<Q>::bytes(place.paddedSize)}, arguments);
}

size_t spanResultBytes(const Plan& plan, const Attention& op) {
  return size_t(plan.bufferWidths[op.query] / op.headSize) * (roundUp(op.headSize, 8) + 2) * sizeof(float);
}

// The room for those results: one row at 256k positions, or 32 rows at 8k.
constexpr size_t MostSpanResults = 2048;

// `arguments.spans` is the most that a row has.
void attendRows(const Context& context, const Attention& op, AttentionArguments arguments, unsigned rows,
                bool hasLongRuns = false) {
  const DeviceMemory& scratch = context.workspace.scratch;
  const size_t room = op.blocks ? MostSpanResults : scratch.size() / spanResultBytes(context.plan, op);
  const bool isSplit = arguments.spans > 1 && rows <= MostSplitRows && size_t(arguments.spans) * rows <= room;
  arguments.spanResults = isSplit ? scratch.at<float>() : nullptr;
  if (!isSplit) arguments.spans = 1;
  // Wide tiles read keys and values fewer times, and narrow ones give the GPU more to do at once.
  const int perHead = arguments.queriesPerHead, queryHeads = perHead * arguments.place.heads;
  const bool isFull = int64_t(queryHeads) * rows * arguments.spans >= 8 * context.limits.multiprocessors;
  if (hasLongRuns || (isFull && perHead > 4))
    launchAttention<8>(context, arguments, rows);
  else if (isFull && perHead > 2)
    launchAttention<4>(context, arguments, rows);
  else
    launchAttention<2>(context, arguments, rows);
  if (isSplit) context.stream.launch(mergeSpans, {dim3(queryHeads, rows), SpanTokens}, arguments);
}

void attendTiles(const Context& context, const AttentionArguments& arguments, unsigned firstRow) {
  const CachePlace& place = arguments.place;
  const size_t sharedBytes = WarpScratch::bytes(place) * (AttentionTileThreads / Warp);
  while (firstRow < context.rows) {
    AttentionTileArguments tiles{arguments, {}, 0};
    int count = 0;
    while (firstRow < context.rows && tiles.runCount < AttentionTileArguments::MaxRuns) {
      const int rows = context.hostCopyOfRows[firstRow].restOfRun;
      tiles.runs[tiles.runCount++] = {int(firstRow), rows, count};
      count += ceilDiv(rows * arguments.queriesPerHead, TileQueries), firstRow += rows;
    }
    context.stream.launch(place.valueSize > 2 * Warp ? attendTile<4> : attendTile<2>,
                          {dim3(count, place.heads), AttentionTileThreads, sharedBytes}, tiles);
  }
}

bool fitsTiles(const Context& context, const CachePlace& place) {
  return size_t(WarpScratch::bytes(place)) * (AttentionTileThreads / Warp) <= context.limits.sharedBytes;
}

// Tiles may take the rows from the first long run on. Decodes come before those.
void attendAll(const Context& context, const Attention& op, const AttentionArguments& arguments) {
  constexpr int LongRun = 16;
  // The launches of a batch that may become a graph must not depend on its runs.
  if (context.shape.rows <= MostGraphRows) return attendRows(context, op, arguments, context.rows);
  unsigned first = 0;
  while (first < context.rows && context.hostCopyOfRows[first].restOfRun < LongRun) first++;
  const unsigned longRows = context.rows - first;
  if (!context.tuning->tilesAttention(op, int(longRows)) || !fitsTiles(context, arguments.place))
    return attendRows(context, op, arguments, context.rows, longRows > MostSplitRows);
  if (first > 0) attendRows(context, op, arguments, first);
  attendTiles(context, arguments, first);
}

AttentionArguments argumentsOf(const Context& context, const Attention& op, const CachePlace& place) {
  const Buffer queries = context.buffer(op.query);
  return {context.deviceRows(),
          queries,
          context.buffer(*op.output),
          place,
          queries.width / op.headSize / place.heads,
          op.scale,
          op.window,
          op.skipsFirst,
          op.seesBlock,
          context.weights.vector(op.sinks),
          nullptr,
          context.shape.spans};
}

// Where the copies of what an indexer chose lie in the scratch, after the spans' results.
struct Gathered {
  static constexpr unsigned Rows = 16;

  Gathered(const Plan& plan, const Attention& op)
      : place(PageLayout(plan, op.cache.group).places[op.cache.part]),
        positions((plan.bufferWidths[*op.blocks] + 1) * op.blockSize - 1),
        pagesPerRow(ceilDiv(positions, PageTokens)) {
    place.first = place.group = 0, place.groups = 1;
    rows = MostSpanResults * spanResultBytes(plan, op);
    tables = rows + Rows * sizeof(Row);
    pages = roundUp(tables + Rows * pagesPerRow * sizeof(Half*), size_t(256));
    end = pages + Rows * pagesPerRow * place.head(place.heads) * sizeof(Half);
  }

  CachePlace place;
  int positions, pagesPerRow;  // the most that a row has
  size_t rows, tables, pages, end;
};

void attendToChosen(const Context& context, const Attention& op, const AttentionArguments& whole) {
  const Gathered gathered(context.plan, op);
  if (int64_t(whole.spans) * SpanTokens <= gathered.positions) return attendAll(context, op, whole);
  const DeviceMemory& scratch = context.workspace.scratch;
  for (unsigned first = 0; first < context.rows; first += Gathered::Rows) {
    const unsigned rows = std::min(Gathered::Rows, context.rows - first);
    const auto fromFirst = [&](Buffer buffer) { return Buffer{buffer[first], buffer.width, buffer.stride}; };
    context.stream.launch(
        gatherChosen, {dim3(gathered.pagesPerRow, gathered.place.heads, rows), IndexerThreads},
        {whole.rows + first, fromFirst(context.buffer(*op.blocks)), op.blockSize, whole.place, gathered.place,
         scratch.at<Row>(gathered.rows), scratch.at<Half*>(gathered.tables), scratch.at<Half>(gathered.pages)});
    context.stream.separate();  // attention reads its rows without waiting
    AttentionArguments arguments = whole;
    arguments.rows = scratch.at<Row>(gathered.rows), arguments.place = gathered.place;
    arguments.queries = fromFirst(whole.queries), arguments.output = fromFirst(whole.output);
    arguments.spans = ceilDiv(gathered.positions, SpanTokens);
    attendRows(context, op, arguments, rows);
  }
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

size_t scratchBytes(const Plan& plan, const Attention& op) {
  return op.blocks ? Gathered(plan, op).end : MostSpanResults * spanResultBytes(plan, op);
}

void execute(const Context& context, const Attention& op, const Fused&) {
  if (!op.output) return;
  const AttentionArguments arguments = argumentsOf(context, op, context.cache(op.cache));
  op.blocks ? attendToChosen(context, op, arguments) : attendAll(context, op, arguments);
}

bool attendBy(bool isTiled, const Context& context, const Attention& op, const CachePlace& place) {
  if (isTiled && !fitsTiles(context, place)) return false;
  const AttentionArguments arguments = argumentsOf(context, op, place);
  isTiled ? attendTiles(context, arguments, 0) : attendRows(context, op, arguments, context.rows, true);
  return true;
}

void execute(const Context& context, const Indexer& op, const Fused&) {
  const int kept = int(std::bit_ceil(unsigned(std::max(op.count, Warp))));
  const IndexerArguments arguments{op,
                                   context.deviceRows(),
                                   context.buffer(op.query),
                                   context.buffer(op.key),
                                   op.output ? context.buffer(*op.output) : Buffer{},
                                   context.cache(op.cache),
                                   context.weights.vector(op.weight),
                                   context.workspace.frequencies(op.table),
                                   int(context.plan.ropeTables[op.table].size()),
                                   kept};
  context.stream.launch(storeRowKeys, {context.rows, IndexerThreads}, arguments);
  context.stream.launch(storeBlockKeys, {context.rows, IndexerThreads, op.headSize * sizeof(float)}, arguments);
  if (op.output)
    context.stream.launch(chooseBlocks, {context.rows, IndexerThreads, 2 * kept * sizeof(Rank)}, arguments);
}

void execute(const Context& context, const Bidirectional& op, const Fused&) {
  const Buffer queries = context.buffer(op.query);
  const dim3 blocks(context.rows, queries.width / op.headSize);
  context.stream.launch(attendText, {blocks, SpanTokens, BidirectionalScratch::bytes(op.headSize)},
                        {context.deviceRows(), queries, context.buffer(op.key), context.buffer(op.value),
                         context.buffer(op.output), op.headSize, op.scale});
}

}  // namespace tokenstep::cuda
