// Each operation of a plan, cut into tasks for the pool. Threads split outputs and never sums.
#pragma once

#include <algorithm>

#include "kernels.h"
#include "system/thread_pool.h"
#include "weights.h"
#include "workspace.h"

namespace tokenstep::cpu {

struct Context {
  const Plan& plan;
  const Kernels& kernels;
  ThreadPool& pool;
  Weights& weights;
  const std::vector<Pages>& pages;  // for each page group
  Workspace& workspace;

  int rows() const { return int(workspace.rows.size()); }
  int width(BufferId buffer) const { return plan.bufferWidths[buffer]; }

  // For light work on each row, which also runs what was deferred. A few rows are quicker on this thread than handed
  // out.
  void forEachRow(const auto& body) const {
    constexpr int RowsPerTask = 4;
    pool.forEach(ceilDiv(rows(), RowsPerTask), [&](int task) {
      for (int row = task * RowsPerTask; row < std::min(rows(), (task + 1) * RowsPerTask); row++) {
        for (const auto& earlier : workspace.deferred) earlier(row);
        body(row);
      }
    });
    workspace.deferred.clear();
  }

  // The same, but joined to the next loop over the rows. That saves a barrier, and finds each row in the cache.
  void deferEachRow(std::function<void(int row)> body) const { workspace.deferred.push_back(std::move(body)); }

  void finishDeferred() const {
    if (!workspace.deferred.empty()) forEachRow([](int) {});
  }
};

// The kernel of each operation in the table. Those that keep a state follow ChunkState in batch.h.
#define TS_DECLARE(Struct, Name) void execute(const Context& context, const Struct& op);
TS_OPERATIONS(TS_DECLARE)
#undef TS_DECLARE

// Whether an operation's kernel may start while work on single rows is still deferred.
bool joinsDeferred(const Operation& operation);

// The two halves of an attention, for a step that goes on with fewer rows after storing the keys and values of all.
void storeKeysAndValues(const Context& context, const Attention& op);
void attendToStored(const Context& context, const Attention& op);

// The second half where an indexer has left out some of what a row would see. Returns false, and does nothing, if it
// has not.
bool attendToChosen(const Context& context, const Attention& op);

// Fills in the scan of each row that asked for one.
void scanRows(const Context& context, BufferId logits);

}  // namespace tokenstep::cpu
