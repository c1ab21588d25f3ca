// One call into a program. It mirrors Chunk and RowRequest in @tokenstep/core.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "plan.h"

namespace tokenstep {

constexpr int PageTokens = 32;
constexpr int BatchRows = 256;

struct Candidate {
  int32_t token;
  float logit;
};

struct RowScan {
  std::vector<Candidate> topK;
  double mass = 0, moment = 0;
  std::optional<int32_t> drawn;  // by a device that heeds a Draw

  int32_t choice() const { return drawn.value_or(topK[0].token); }
};

// It mirrors ChunkDraw in @tokenstep/core.
struct Draw {
  static constexpr int HistoryTokens = 64;

  float temperature, topP, minP;
  int topK;
  uint64_t seed, completion;
  int32_t history[HistoryTokens];  // the token at position p is in place p % HistoryTokens
};

struct RowOutput {
  float* logits = nullptr;  // memory that JavaScript owns, or null if the row is only scanned
  int topK = 0;             // 0 if the row is not scanned
  bool sums = false;
  RowScan scan;
};

// A state is written once, by one chunk, and never changes. An operation with a StatePlace:
//
//   1. starts from the memory of `from`, or from zeros;
//   2. advances over the first `replay` rows of the journal of `from`;
//   3. advances over the chunk's rows, and gives their outputs.
//
// With `journal`, `to` gets the memory as it is after 2, and the inputs of the chunk's rows. Without, it gets the
// memory as it is after 3.
struct ChunkState {
  std::optional<int32_t> from;
  int replay = 0;
  int32_t to = 0;
  bool journal = false;
  std::optional<int32_t> spare;  // the steps of a batch that repeats write `to` and this in turn
};

// A chunk's pages in one group.
struct PageList {
  int firstPage = 0;  // how many earlier pages have left the window
  std::vector<int32_t> pages;
  std::optional<int32_t> copyFrom;

  int end() const { return firstPage + int(pages.size()); }
  // `index` counts from position 0.
  int32_t at(int index) const { return pages[index - firstPage]; }
  // Whether a page holds positions before `position`, and so must exist already.
  bool isFilled(int index, int position) const {
    return index < position / PageTokens || (index * PageTokens < position && !copyFrom);
  }
};

// A copy of the last `rows` rows of a chunk in one buffer, made after `after` operations.
struct Snapshot {
  BufferId buffer;
  size_t after;
  int rows;
  std::vector<float> values;  // the rows end to end, which the program fills in
};

struct Chunk {
  std::vector<int32_t> tokens;
  int position;
  std::vector<int32_t> earlierTokens;  // as many as the entry looks back, or all that there are
  std::optional<int> variant;
  std::vector<std::vector<float>> inputs;  // for each of the entry's inputs, the rows end to end
  std::vector<PageList> pages;             // one for each page group, if the entry uses the cache
  std::optional<ChunkState> state;         // if the plan has states and the entry uses the cache
  std::vector<RowOutput> outputs;          // for the last rows
  std::vector<Snapshot> snapshots;
  std::optional<Draw> draw;
};

// It mirrors WeightReads in @tokenstep/core.
struct WeightReads {
  double hits = 0, misses = 0, bytes = 0, waitMs = 0;
};

// It mirrors DeviceWork in @tokenstep/core. A program adds to it.
struct Work {
  struct Transfers {
    double bytes = 0, ms = 0;
  };
  int hostSyncs = 0;
  Transfers toDevice, fromDevice;
  WeightReads weightReads;
  // Empty, unless they are wanted: one time for each operation, and one for the scans.
  std::vector<double> operationMs;
};

struct Batch {
  const Entry* entry;
  std::vector<Chunk> chunks;
  // Above 1, each chunk is one scanned row, which runs again on its own choice until any chooses a stop token.
  int steps = 1;
  std::vector<int32_t> stopTokens;
  std::vector<RowScan> scans;  // those of the first step, then those of the second, and so on
  Work work;
  // Another thread sets this to ask that the run fail early, or take fewer steps. A program may ignore it.
  const std::atomic<bool>* interruption = nullptr;

  bool isInterrupted() const { return interruption && interruption->load(std::memory_order_relaxed); }

  bool hasStates() const { return !chunks.empty() && chunks[0].state; }

  // The points at which snapshots are taken, as counts of operations, in order.
  std::vector<size_t> snapshotPoints() const;

  // The first operation that only the rows with an output need. An attention there still stores every row's keys.
  size_t outputRowsStart() const;

  // Collects the scans of the step that has just run. If another step follows, it moves the chunks on and returns true.
  bool finishStep();

 private:
  int stepsDone_ = 0;
};

}  // namespace tokenstep
