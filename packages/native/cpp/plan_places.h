// How an operation points at the parts of its plan.
#pragma once

#include <cstddef>

namespace tokenstep {

// Indices into the plan's lists.
using WeightId = int;
using BufferId = int;

// The KV cache of an attention operation: an index into Plan::pageGroups, and one into that group's caches.
struct CachePart {
  int group, part;
};

// The most rows whose inputs a state's journal holds.
constexpr int JournalRows = 16;

// One operation's part of every state, counted in floats. The layout inside the memory is a backend's own business.
//
//   offset -> | memory | journal: JournalRows rows, each the operation's inputs end to end |
struct StatePlace {
  size_t offset, memory, journalRow;

  constexpr size_t journal(int row) const { return offset + memory + row * journalRow; }
};

}  // namespace tokenstep
