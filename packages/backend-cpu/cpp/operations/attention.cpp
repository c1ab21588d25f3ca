#include <atomic>

#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

struct RowRun {
  int first, count;

  int end() const { return first + count; }
};

// Cuts the rows into short runs, each of consecutive positions of one sequence.
std::vector<RowRun> findRuns(const std::vector<BatchRow>& rows) {
  constexpr int MaxRunRows = 12;
  std::vector<RowRun> runs;
  for (int row = 0; row < int(rows.size()); row++) {
    const bool follows =
        row > 0 && rows[row].chunk == rows[row - 1].chunk && rows[row].position == rows[row - 1].position + 1;
    if (!follows || runs.back().count == MaxRunRows) runs.push_back({row, 0});
    runs.back().count++;
  }
  return runs;
}

void storeHead(const Context& context, const Attention& op, int row, int head) {
  const BatchRow& place = context.workspace.rows[row];
  Half* page = context.workspace.pages(place, op.cache.group)[place.position / PageTokens];
  const HeadPlace& kept = context.pages[op.cache.group].heads(op.cache.part)[head];
  context.kernels.storeHead(kept, context.workspace.buffer(*op.key)[row] + head * kept.keySize,
                            context.workspace.buffer(*op.value)[row] + head * kept.valueSize, page,
                            place.position % PageTokens);
}

class Attender {
 public:
  Attender(const Context& context, const Attention& op)
      : context_(context),
        op_(op),
        heads_(context.pages[op.cache.group].heads(op.cache.part)),
        rows_(context.workspace.rows),
        runs_(findRuns(rows_)),
        queryHeads_(context.width(op.query) / op.headSize) {
    for (int row = 0; row < context.rows(); row++)
      partials_.push_back(partials_.back() + size_t(queryHeads_) * spanCount(row));
  }

  // Where no two runs belong to one sequence, each task can store the new keys and values that it alone will read.
  bool canStore() const {
    std::vector<int> chunks;
    for (RowRun run : runs_) chunks.push_back(rows_[run.first].chunk);
    std::ranges::sort(chunks);
    return std::ranges::adjacent_find(chunks) == chunks.end();
  }

  void run(bool stores) const { suitsSpans() ? bySpans(stores) : byHeads(stores); }

 private:
  // A few rows far into a text have too few heads to share out, and little to do but read the cache.
  bool suitsSpans() const {
    constexpr size_t MaxRows = 16, MaxBytes = 32 << 20;
    return !rows_.empty() && rows_.size() <= MaxRows && partials_.back() > rows_.size() * queryHeads_ &&
           partialBytes() <= MaxBytes;
  }

  void byHeads(bool stores) const {
    const int runs = int(runs_.size());
    context_.pool.forEach(int(heads_.size()) * runs, [&](int task) {
      const RowRun run = runs_[task % runs];
      const int head = task / runs;
      for (int row = run.first; stores && row < run.end(); row++) storeHead(context_, op_, row, head);
      attend(run, head, {}, [&](int row, int query) { return output(row, query); });
    });
  }

  // Neighbouring tasks are the heads of one span, which are neighbours in its pages. Whichever task of a run and a head
  // ends last merges their spans.
  void bySpans(bool stores) const {
    const int heads = int(heads_.size());
    std::vector<std::pair<int, int>> spans;  // a run, and one of its spans
    std::vector<std::atomic<int>> unfinished(runs_.size() * heads);
    for (int index = 0; index < int(runs_.size()); index++) {
      const int first = firstSpan(runs_[index].first), end = lastSpan(runs_[index].end() - 1) + 1;
      for (int span = first; span < end; span++) spans.emplace_back(index, span);
      for (int head = 0; head < heads; head++) unfinished[index * heads + head] = end - first;
    }
    context_.workspace.partials.reserve(partialBytes());
    context_.pool.forEach(int(spans.size()) * heads, [&](int task) {
      const int index = spans[task / heads].first, span = spans[task / heads].second, head = task % heads;
      const RowRun run = runs_[index];
      for (int row = run.first; stores && row < run.end(); row++) {
        if (rows_[row].position / SpanTokens == span) storeHead(context_, op_, row, head);
      }
      attend(run, head, span, [&](int row, int query) {
        return span < firstSpan(row) || span > lastSpan(row) ? nullptr : partial(row, query, span);
      });
      if (--unfinished[index * heads + head] == 0) merge(run, head);
    });
  }

  void merge(RowRun run, int head) const {
    for (int row = run.first; row < run.end(); row++) {
      for (int query = head * queriesPerHead(); query < (head + 1) * queriesPerHead(); query++) {
        context_.kernels.mergePartials(heads_[0], partial(row, query, firstSpan(row)), spanCount(row), sink(query),
                                       output(row, query));
      }
    }
  }

  // Leaves out the queries that `outputOf` has no place for.
  void attend(RowRun run, int head, std::optional<int> span, const auto& outputOf) const {
    std::vector<Query> queries;
    queries.reserve(run.count * queriesPerHead());
    for (int row = run.first; row < run.end(); row++) {
      for (int query = head * queriesPerHead(); query < (head + 1) * queriesPerHead(); query++) {
        const float* values = context_.workspace.buffer(op_.query)[row] + query * op_.headSize;
        if (float* output = outputOf(row, query)) queries.push_back({values, output, lastInSight(row), sink(query)});
      }
    }
    Half* const* pages = context_.workspace.pages(rows_[run.first], op_.cache.group);
    context_.kernels.attend(heads_[head], pages, queries, op_, span);
  }

  int queriesPerHead() const { return queryHeads_ / int(heads_.size()); }
  int lastInSight(int row) const { return rows_[row].position + (op_.seesBlock ? rows_[row].rowsAfter : 0); }
  int firstSpan(int row) const { return firstInSight(lastInSight(row), op_) / SpanTokens; }
  int lastSpan(int row) const { return lastInSight(row) / SpanTokens; }
  int spanCount(int row) const { return lastSpan(row) + 1 - firstSpan(row); }
  size_t partialBytes() const { return partials_.back() * partialFloats(heads_[0]) * sizeof(float); }

  float* output(int row, int query) const {
    return context_.workspace.buffer(*op_.output)[row] + query * heads_[0].valueSize;
  }
  const float* sink(int query) const { return op_.sinks ? context_.weights.vector(*op_.sinks) + query : nullptr; }

  float* partial(int row, int query, int span) const {
    const size_t index = partials_[row] + size_t(query) * spanCount(row) + (span - firstSpan(row));
    return context_.workspace.partials.as<float>() + index * partialFloats(heads_[0]);
  }

  const Context& context_;
  const Attention& op_;
  const std::span<const HeadPlace> heads_;
  const std::vector<BatchRow>& rows_;
  const std::vector<RowRun> runs_;
  const int queryHeads_;
  std::vector<size_t> partials_{0};  // how many the rows before each have
};

}  // namespace

void storeKeysAndValues(const Context& context, const Attention& op) {
  if (!op.key) return;
  // By head and not by row, since the keys of neighbouring rows share cache lines.
  context.pool.forEach(int(context.pages[op.cache.group].heads(op.cache.part).size()), [&](int head) {
    for (int row = 0; row < context.rows(); row++) storeHead(context, op, row, head);
  });
}

void attendToStored(const Context& context, const Attention& op) {
  if (op.output && !attendToChosen(context, op)) Attender(context, op).run(false);
}

void execute(const Context& context, const Attention& op) {
  if (!op.output) return storeKeysAndValues(context, op);
  if (!op.key) return attendToStored(context, op);
  if (op.blocks) return storeKeysAndValues(context, op), attendToStored(context, op);
  const Attender attender(context, op);
  const bool stores = attender.canStore();
  if (!stores) storeKeysAndValues(context, op);
  attender.run(stores);
}

}  // namespace tokenstep::cpu
