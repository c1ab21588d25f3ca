// Attention over the positions that an indexer chose. Each span of them is copied into pages of its own, on which the
// usual kernel runs.
#include "operations/operations.h"
#include "recipe/indexer.h"

namespace tokenstep::cpu {
namespace {

// This bounds the memory for the spans' partial results.
constexpr int RowsAtOnce = 16;

ChosenPositions chosenBy(const Context& context, const Attention& op, int row) {
  return {context.workspace.buffer(*op.blocks)[row], context.width(*op.blocks), op.blockSize,
          context.workspace.rows[row].position};
}

// One head's keys and values at one span of the chosen positions. It lives in this thread's memory.
struct GatheredSpan {
  GatheredSpan(const HeadPlace& source, Half* const* from, const ChosenPositions& chosen, int span)
      : head{0, size_t(source.keySize) * PageTokens, source.keySize, source.valueSize, source.paddedSize},
        count(std::min(SpanTokens, chosen.count() - span * SpanTokens)) {
    thread_local std::vector<Half> memory;
    const size_t pageHalves = size_t(head.keySize + head.paddedSize) * PageTokens;
    memory.resize(std::max(memory.size(), pageHalves * std::size(pages)));
    for (size_t page = 0; page < std::size(pages); page++) pages[page] = &memory[page * pageHalves];

    for (int index = 0, run; index < count; index += run) {
      const int first = span * SpanTokens + index, position = chosen.at(first);
      const int slot = position % PageTokens, newSlot = index % PageTokens;
      run =
          std::min({count - index, chosen.blockSize - first % chosen.blockSize, PageTokens - std::max(slot, newSlot)});
      const Half* page = from[position / PageTokens];
      Half* to = pages[index / PageTokens];
      copyKeys(page + source.keys + slot, to + newSlot, run);
      std::copy_n(page + source.values + slot * head.paddedSize, run * head.paddedSize,
                  to + head.values + newSlot * head.paddedSize);
    }
  }

  void copyKeys(const Half* from, Half* to, int run) const {
    const auto copy = [&](auto positions) {
      for (int at = 0; at < head.keySize * PageTokens; at += PageTokens)
        std::memcpy(to + at, from + at, positions * sizeof(Half));
    };
    // The published models' blocks, for which a copy is then one instruction.
    constexpr std::integral_constant<int, 4> Usual;
    run == Usual ? copy(Usual) : copy(run);
  }

  const HeadPlace head;
  const int count;
  Half* pages[SpanTokens / PageTokens];
};

void attendRows(const Context& context, const Attention& op, int firstRow, int rows) {
  Workspace& workspace = context.workspace;
  const std::span<const HeadPlace> heads = context.pages[op.cache.group].heads(op.cache.part);
  const int queryHeads = context.width(op.query) / op.headSize, keyHeads = int(heads.size());
  const int perHead = queryHeads / keyHeads;
  const auto spansOf = [&](int row) { return ceilDiv(chosenBy(context, op, row).count(), SpanTokens); };
  int spans = 0;
  for (int row = firstRow; row < firstRow + rows; row++) spans = std::max(spans, spansOf(row));
  workspace.partials.reserve(size_t(rows) * queryHeads * spans * partialFloats(heads[0]) * sizeof(float));
  const auto partial = [&](int row, int query, int span) {
    const size_t index = (size_t(row - firstRow) * queryHeads + query) * spans + span;
    return workspace.partials.as<float>() + index * partialFloats(heads[0]);
  };

  context.pool.forEach(keyHeads * spans * rows, [&](int task) {
    const int row = firstRow + task % rows, span = task / rows % spans, head = task / rows / spans;
    if (span >= spansOf(row)) return;
    const GatheredSpan gathered(heads[head], workspace.pages(workspace.rows[row], op.cache.group),
                                chosenBy(context, op, row), span);
    std::vector<Query> queries;
    for (int query = head * perHead; query < (head + 1) * perHead; query++)
      queries.push_back(
          {workspace.buffer(op.query)[row] + query * op.headSize, partial(row, query, span), gathered.count - 1});
    context.kernels.attend(gathered.head, gathered.pages, queries, op, 0);
  });
  context.pool.forEach(rows * queryHeads, [&](int task) {
    const int row = firstRow + task / queryHeads, query = task % queryHeads;
    const float* sink = op.sinks ? context.weights.vector(*op.sinks) + query : nullptr;
    context.kernels.mergePartials(heads[0], partial(row, query, 0), spansOf(row), sink,
                                  workspace.buffer(*op.output)[row] + query * heads[0].valueSize);
  });
}

}  // namespace

bool attendToChosen(const Context& context, const Attention& op) {
  bool seesAll = true;
  for (int row = 0; op.blocks && row < context.rows(); row++) seesAll &= chosenBy(context, op, row).areAll();
  if (seesAll) return false;
  for (int first = 0; first < context.rows(); first += RowsAtOnce)
    attendRows(context, op, first, std::min(RowsAtOnce, context.rows() - first));
  return true;
}

}  // namespace tokenstep::cpu
