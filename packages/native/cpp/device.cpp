#include "device.h"

#include <algorithm>
#include <utility>

namespace tokenstep {

void takeScans(Batch& batch, std::vector<RowScan>& scans) {
  for (Chunk& chunk : batch.chunks) {
    for (RowOutput& output : chunk.outputs) {
      if (output.topK) scans.push_back(std::exchange(output.scan, {}));
    }
  }
}

std::vector<RowScan> Program::runGreedy(Batch& batch, int steps, std::span<const int32_t> stopTokens) {
  std::vector<RowScan> scans;
  for (int step = 0; step < steps; step++) {
    run(batch);
    takeScans(batch, scans);
    const RowScan* scan = scans.data() + scans.size() - batch.chunks.size();
    for (Chunk& chunk : batch.chunks) {
      chunk.tokens[0] = scan++->topK[0].token;
      chunk.position++;
      chunk.copyFrom.reset();
      if (std::ranges::count(stopTokens, chunk.tokens[0])) return scans;
    }
  }
  return scans;
}

}  // namespace tokenstep
