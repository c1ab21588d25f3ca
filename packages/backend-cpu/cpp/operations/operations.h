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
  const Weights& weights;
  const std::vector<Pages>& pages;  // for each page group
  Workspace& workspace;

  int rows() const { return int(workspace.rows.size()); }
  int width(BufferId buffer) const { return plan.bufferWidths[buffer]; }

  // For light work. A few rows are quicker on this thread than handed out.
  void forEachRow(const auto& body) const {
    constexpr int RowsPerTask = 8;
    pool.forEach(ceilDiv(rows(), RowsPerTask), [&](int task) {
      for (int row = task * RowsPerTask; row < std::min(rows(), (task + 1) * RowsPerTask); row++) body(row);
    });
  }
};

// The kernel of each operation in the table. Those that keep a state follow ChunkState in batch.h.
#define TS_DECLARE(Struct, Name) void execute(const Context& context, const Struct& op);
TS_OPERATIONS(TS_DECLARE)
#undef TS_DECLARE

// The first half of an attention: every row's keys and values are stored before any row reads them.
void storeKeysAndValues(const Context& context, const Attention& op);

// Fills in the scan of each row that asked for one.
void scanRows(const Context& context, BufferId logits);

}  // namespace tokenstep::cpu
