#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

struct RowRun {
  int first, count;
};

// Cuts the rows into short runs, each of consecutive positions of one sequence.
std::vector<RowRun> findRuns(const std::vector<Row>& rows) {
  constexpr int MaxRunRows = 12;
  std::vector<RowRun> runs;
  for (int row = 0; row < int(rows.size()); row++) {
    const bool follows =
        row > 0 && rows[row].pages == rows[row - 1].pages && rows[row].position == rows[row - 1].position + 1;
    if (!follows || runs.back().count == MaxRunRows) runs.push_back({row, 0});
    runs.back().count++;
  }
  return runs;
}

}  // namespace

void storeKeysAndValues(const Context& context, const Attention& op) {
  const std::span<const HeadPlace> heads = context.pages.heads(op.cache);
  float *const *keys = context.workspace.buffer(op.key), *const *values = context.workspace.buffer(op.value);
  // By head and not by row, since the keys of neighbouring rows share cache lines.
  context.pool.forEach(int(heads.size()), [&](int head) {
    for (int index = 0; index < context.rows(); index++) {
      const Row& row = context.workspace.rows[index];
      context.kernels.storeHead(heads[head], keys[index] + head * op.headSize, values[index] + head * op.headSize,
                                row.pages[row.position / PageTokens], row.position % PageTokens);
    }
  });
}

void execute(const Context& context, const Attention& op) {
  if (op.storeOnly) return;
  const std::span<const HeadPlace> heads = context.pages.heads(op.cache);
  const std::vector<Row>& rows = context.workspace.rows;
  const std::vector<RowRun> runs = findRuns(rows);
  const int queriesPerHead = context.width(op.query) / context.width(op.key);
  float *const *inputs = context.workspace.buffer(op.query), *const *outputs = context.workspace.buffer(op.output);

  context.pool.forEach(int(heads.size() * runs.size()), [&](int task) {
    const int head = task / int(runs.size());
    const RowRun run = runs[task % runs.size()];
    std::vector<Query> queries;
    queries.reserve(run.count * queriesPerHead);
    for (int row = run.first; row < run.first + run.count; row++) {
      for (int query = head * queriesPerHead; query < (head + 1) * queriesPerHead; query++) {
        queries.push_back({inputs[row] + query * op.headSize, outputs[row] + query * op.headSize, rows[row].position});
      }
    }
    context.kernels.attend(heads[head], rows[run.first].pages, queries, op);
  });
}

}  // namespace tokenstep::cpu
