#include "batch.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tokenstep {

std::vector<size_t> Batch::snapshotPoints() const {
  std::set<size_t> points;
  for (const Chunk& chunk : chunks) {
    for (const Snapshot& snapshot : chunk.snapshots) points.insert(snapshot.after);
  }
  return {points.begin(), points.end()};
}

size_t Batch::outputRowsStart() const {
  size_t start = entry->statefulCount;
  if (start > 0 && std::holds_alternative<Attention>(entry->operations[start - 1])) start--;
  for (const Chunk& chunk : chunks) {
    for (const Snapshot& snapshot : chunk.snapshots) {
      if (snapshot.rows > int(chunk.outputs.size())) start = std::max(start, snapshot.after);
    }
  }
  return start;
}

bool Batch::finishStep() {
  for (Chunk& chunk : chunks) {
    for (RowOutput& output : chunk.outputs) {
      if (output.topK) scans.push_back(std::exchange(output.scan, {}));
    }
  }
  if (++stepsDone_ == steps) return false;

  const RowScan* scan = scans.data() + scans.size() - chunks.size();
  for (Chunk& chunk : chunks) {
    chunk.tokens[0] = scan++->choice();
    chunk.position++;
    for (PageList& list : chunk.pages) list.copyFrom.reset();
    if (const auto state = chunk.state) chunk.state = {state->to, 0, *state->spare, false, state->to};
    if (std::ranges::count(stopTokens, chunk.tokens[0])) return false;
  }
  return true;
}

}  // namespace tokenstep
