#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

struct RowRun {
  int first, count;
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

  // A few rows far into a text have too few heads to share out, and little to do but read the cache.
  bool suitsSpans() const {
    constexpr size_t MaxRows = 16, MaxBytes = 32 << 20;
    return !rows_.empty() && rows_.size() <= MaxRows && partials_.back() > rows_.size() * queryHeads_ &&
           partialBytes() <= MaxBytes;
  }

  void byHeads() const {
    const int runs = int(runs_.size());
    context_.pool.forEach(int(heads_.size()) * runs, [&](int task) {
      attend(runs_[task % runs], task / runs, {}, [&](int row, int query) { return output(row, query); });
    });
  }

  // Neighbouring tasks are the heads of one span, which are neighbours in its pages.
  void bySpans() const {
    std::vector<std::pair<RowRun, int>> spans;
    for (RowRun run : runs_) {
      for (int span = firstSpan(run.first); span <= lastSpan(run.first + run.count - 1); span++)
        spans.emplace_back(run, span);
    }
    context_.workspace.partials.reserve(partialBytes());
    const int heads = int(heads_.size());
    context_.pool.forEach(int(spans.size()) * heads, [&](int task) {
      const int span = spans[task / heads].second;
      attend(spans[task / heads].first, task % heads, span, [&](int row, int query) {
        return span < firstSpan(row) || span > lastSpan(row) ? nullptr : partial(row, query, span);
      });
    });
    context_.pool.forEach(context_.rows() * queryHeads_, [&](int task) {
      const int row = task / queryHeads_, query = task % queryHeads_;
      context_.kernels.mergePartials(heads_[0], partial(row, query, firstSpan(row)), spanCount(row),
                                     output(row, query));
    });
  }

 private:
  // Leaves out the queries that `outputOf` has no place for.
  void attend(RowRun run, int head, std::optional<int> span, const auto& outputOf) const {
    const int queriesPerHead = queryHeads_ / int(heads_.size());
    std::vector<Query> queries;
    queries.reserve(run.count * queriesPerHead);
    for (int row = run.first; row < run.first + run.count; row++) {
      for (int query = head * queriesPerHead; query < (head + 1) * queriesPerHead; query++) {
        const float* values = context_.workspace.buffer(op_.query)[row] + query * op_.headSize;
        if (float* output = outputOf(row, query)) queries.push_back({values, output, rows_[row].position});
      }
    }
    Half* const* pages = context_.workspace.pages(rows_[run.first], op_.cache.group);
    context_.kernels.attend(heads_[head], pages, queries, op_, span);
  }

  int firstSpan(int row) const { return firstInSight(rows_[row].position, op_) / SpanTokens; }
  int lastSpan(int row) const { return rows_[row].position / SpanTokens; }
  int spanCount(int row) const { return lastSpan(row) + 1 - firstSpan(row); }
  size_t partialBytes() const { return partials_.back() * partialFloats(heads_[0]) * sizeof(float); }

  float* output(int row, int query) const { return context_.workspace.buffer(*op_.output)[row] + query * op_.headSize; }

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
  const std::span<const HeadPlace> heads = context.pages[op.cache.group].heads(op.cache.part);
  float *const *keys = context.workspace.buffer(op.key), *const *values = context.workspace.buffer(op.value);
  // By head and not by row, since the keys of neighbouring rows share cache lines.
  context.pool.forEach(int(heads.size()), [&](int head) {
    for (int index = 0; index < context.rows(); index++) {
      const BatchRow& row = context.workspace.rows[index];
      Half* page = context.workspace.pages(row, op.cache.group)[row.position / PageTokens];
      context.kernels.storeHead(heads[head], keys[index] + head * op.headSize, values[index] + head * op.headSize, page,
                                row.position % PageTokens);
    }
  });
}

void execute(const Context& context, const Attention& op) {
  if (!op.output) return;
  const Attender attender(context, op);
  attender.suitsSpans() ? attender.bySpans() : attender.byHeads();
}

}  // namespace tokenstep::cpu
