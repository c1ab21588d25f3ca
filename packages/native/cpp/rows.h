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
  int rowsAfter;      // in its chunk
};

// Rows with an output come first. Once the last state is stored, the others have nothing left to give, and the rest of
// the plan simply runs on fewer rows.
struct RowOrder {
  std::vector<BatchRow> rows;
  int outputRows = 0;
  // Where each row is in `rows`: those of the first chunk in the order of their positions, then those of the second...
  std::vector<int> places;
  // Where each chunk starts in `places`, and then where the last ends.
  std::vector<int> starts;

  std::span<const int> placesOf(int chunk) const {
    return {places.data() + starts[chunk], places.data() + starts[chunk + 1]};
  }

  // Where the rows of a snapshot are.
  std::span<const int> placesOf(int chunk, const Snapshot& snapshot) const {
    return placesOf(chunk).last(snapshot.rows);
  }

  void assign(Batch& batch) {
    rows.clear();
    starts.assign(1, 0);
    for (int index = 0; index < int(batch.chunks.size()); index++) {
      Chunk& chunk = batch.chunks[index];
      const int count = int(chunk.tokens.size()), firstOutput = count - int(chunk.outputs.size());
      for (int row = 0; row < count; row++) {
        RowOutput* output = row >= firstOutput ? &chunk.outputs[row - firstOutput] : nullptr;
        rows.push_back({chunk.tokens[row], chunk.position + row, index, output, count - 1 - row});
      }
      starts.push_back(int(rows.size()));
    }
    const auto hasOutput = [](const BatchRow& row) { return row.output != nullptr; };
    outputRows = int(std::stable_partition(rows.begin(), rows.end(), hasOutput) - rows.begin());
    places.resize(rows.size());
    for (int place = 0; place < int(rows.size()); place++) {
      const BatchRow& row = rows[place];
      places[starts[row.chunk] + row.position - batch.chunks[row.chunk].position] = place;
    }
  }
};

}  // namespace tokenstep
