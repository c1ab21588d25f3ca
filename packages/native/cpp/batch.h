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
};

struct Chunk {
  std::vector<int32_t> tokens;
  int position;
  std::vector<int32_t> pages;  // empty if the plan has no caches
  std::optional<int32_t> copyFrom;
  std::vector<RowOutput> outputs;  // for the last rows
  ChunkState state;                // if the plan has states

  // How many of its first pages hold earlier positions, and so must exist already.
  int filledPages() const { return (position + (copyFrom ? 0 : PageTokens - 1)) / PageTokens; }
};

// It mirrors DeviceWork in @tokenstep/core. A program adds to it.
struct Work {
  struct Transfers {
    double bytes = 0, ms = 0;
  };
  int hostSyncs = 0;
  Transfers toDevice, fromDevice;
  // Empty, unless they are wanted: one time for each operation, and one for the scans.
  std::vector<double> operationMs;
};

struct Batch {
  const Entry* entry;
  std::vector<Chunk> chunks;
  Work work;
  // Another thread sets this to ask that the run fail early. A program may ignore it.
  const std::atomic<bool>* interruption = nullptr;

  bool isInterrupted() const { return interruption && interruption->load(std::memory_order_relaxed); }
};

}  // namespace tokenstep
