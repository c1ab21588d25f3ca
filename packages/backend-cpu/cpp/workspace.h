#pragma once

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "batch.h"
#include "pages.h"
#include "rows.h"
#include "states.h"
#include "system/memory.h"
#include "tuner.h"
#include "variants.h"

namespace tokenstep::cpu {

// A ChunkState with its memory.
struct ChunkMemory {
  const float* from;  // or null
  float* to;
  int replay;
  bool journal;
  std::span<const int> rows;  // in the order of their positions
};

// The rows of the batch in hand, and the memory that they are computed in, which is kept from batch to batch.
class Workspace {
 public:
  explicit Workspace(const Plan& plan) : plan_(plan), buffers_(plan.bufferWidths.size()) {}

  // Lays out a batch, allocates its pages and states, makes its page copies, and copies its inputs in.
  void begin(Batch& batch, std::span<Pages> pages, States& states);

  // Finds the variant of each row, after `begin`.
  void placeVariants(const Batch& batch, const std::map<int, Variant>& variants);

  // Adds the vectors that the rows' variants have after `operations` operations of the main entry.
  void steer(size_t operations) const;

  // Fills in the snapshots that are wanted after `operations` operations.
  void takeSnapshots(Batch& batch, size_t operations) const;

  // The pages of a row's sequence in one group, from position 0.
  Half* const* pages(const BatchRow& row, int group) const {
    return pageTables_[row.chunk * plan_.pageGroups.size() + group].data();
  }

  bool hasRowsWithoutOutput() const { return rows.size() > size_t(order_.outputRows); }
  void keepOutputRows() { rows.resize(order_.outputRows); }

  // Each row's part of a buffer. In the entry's output, that is the caller's own array where there is one.
  float* const* buffer(BufferId id) const { return buffers_[id].rows.data(); }

  // For a row and a rope table: the cosine of each pair, then the sine of each.
  const float* rotations(int table, int row) const {
    return rotations_[table].data() + row * 2 * plan_.ropeTables[table].size();
  }

  Batch* batch = nullptr;
  std::vector<BatchRow> rows;
  // For each row, or null. It is empty if no row has one.
  std::vector<const Variant*> rowVariants;
  // One for each chunk, if the plan has states.
  std::vector<ChunkMemory> chunks;
  // Activations quantised for each weight format, by its id.
  std::vector<Memory> quantized;
  // What the spans of an attention give, where threads take them apart, or the TextHeads of a bidirectional one.
  Memory partials;
  // The products of a matmul's input with the `down` matrices of low-rank changes.
  Memory reduced;
  // Operations on single rows that have not been run yet, in order.
  std::vector<std::function<void(int row)>> deferred;
  // For each shape of a product: its format, its columns, its outputs, and about how many rows meet the same weights.
  std::map<std::array<int, 4>, Tuner> tuners;

 private:
  struct Buffer {
    Memory memory;
    std::vector<float*> rows;
  };

  void placePages(const Batch& batch, std::span<Pages> pages);
  void placeStates(const Batch& batch, States& states);
  void placeBuffers(const Entry& entry);
  void copyInputs(const Batch& batch);
  void computeRotations();

  const Plan& plan_;
  RowOrder order_;
  std::vector<std::vector<Half*>> pageTables_;  // [chunk][group]
  std::vector<Buffer> buffers_;
  std::vector<std::vector<float>> rotations_;
};

}  // namespace tokenstep::cpu
