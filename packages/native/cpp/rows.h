// The order in which every backend lays out the rows of a batch.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "batch.h"

namespace tokenstep {

struct BatchRow {
  int32_t token;
  int position;
  int chunk;
  RowOutput* output;  // or null
};

// Rows with an output come first. Once the last state is stored, the others have nothing left to give, and the rest of
// the plan simply runs on fewer rows.
struct RowOrder {
  std::vector<BatchRow> rows;
  int outputRows = 0;

  void assign(Batch& batch) {
    rows.clear();
    for (int index = 0; index < int(batch.chunks.size()); index++) {
      Chunk& chunk = batch.chunks[index];
      const int count = int(chunk.tokens.size()), firstOutput = count - int(chunk.outputs.size());
      for (int row = 0; row < count; row++) {
        RowOutput* output = row >= firstOutput ? &chunk.outputs[row - firstOutput] : nullptr;
        rows.push_back({chunk.tokens[row], chunk.position + row, index, output});
      }
    }
    const auto hasOutput = [](const BatchRow& row) { return row.output != nullptr; };
    outputRows = int(std::stable_partition(rows.begin(), rows.end(), hasOutput) - rows.begin());
  }
};

}  // namespace tokenstep
