#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

// A longer text has its queries shared out in runs of this many.
constexpr int QueriesPerTask = 96;

// One head of the text whose rows begin at `firstRow`.
struct PlacedHead {
  TextHead head;
  int firstRow;
};

// Every head of every text, each with room for its keys and values. The rows of a chunk are neighbours.
std::vector<PlacedHead> placeHeads(const Context& context, const Bidirectional& op) {
  const std::vector<BatchRow>& rows = context.workspace.rows;
  std::vector<PlacedHead> heads;
  size_t floats = 0;
  for (int first = 0, end = 0; first < context.rows(); first = end) {
    while (end < context.rows() && rows[end].chunk == rows[first].chunk) end++;
    for (int column = 0; column < context.width(op.query); column += op.headSize) {
      heads.push_back({{nullptr, end - first, op.headSize, column}, first});
      floats += heads.back().head.floats();
    }
  }
  context.workspace.partials.reserve(floats * sizeof(float));
  float* next = context.workspace.partials.as<float>();
  for (PlacedHead& placed : heads) {
    placed.head.memory = next;
    next += placed.head.floats();
  }
  return heads;
}

}  // namespace

void execute(const Context& context, const Bidirectional& op) {
  const Workspace& workspace = context.workspace;
  const std::vector<PlacedHead> heads = placeHeads(context, op);
  const auto attend = [&](const PlacedHead& placed, int firstQuery) {
    const int row = placed.firstRow + firstQuery, count = std::min(QueriesPerTask, placed.head.rows - firstQuery);
    context.kernels.attendText(placed.head, workspace.buffer(op.query) + row, workspace.buffer(op.output) + row, count,
                               op.scale);
  };

  // The first queries follow the packing at once, while the head is still in this processor's cache.
  context.pool.forEach(int(heads.size()), [&](int task) {
    const auto& [head, firstRow] = heads[task];
    context.kernels.packText(head, workspace.buffer(op.key) + firstRow, workspace.buffer(op.value) + firstRow);
    attend(heads[task], 0);
  });
  std::vector<std::pair<const PlacedHead*, int>> rest;
  for (const PlacedHead& placed : heads) {
    for (int first = QueriesPerTask; first < placed.head.rows; first += QueriesPerTask)
      rest.emplace_back(&placed, first);
  }
  context.pool.forEach(int(rest.size()), [&](int task) { attend(*rest[task].first, rest[task].second); });
}

}  // namespace tokenstep::cpu
