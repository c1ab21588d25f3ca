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
  const Pages& pages;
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

void execute(const Context& context, const Embed& op);
void execute(const Context& context, const Norm& op);
void execute(const Context& context, const Rope& op);
void execute(const Context& context, const Gate& op);
void execute(const Context& context, const Concat& op);
void execute(const Context& context, const Hadamard& op);
void execute(const Context& context, const Route& op);
void execute(const Context& context, const Mix& op);
void execute(const Context& context, const Matmul& op);

// These follow ChunkState in batch.h.
void execute(const Context& context, const Convolve& op);
void execute(const Context& context, const Delay& op);
void execute(const Context& context, const Delta& op);
void execute(const Context& context, const Hebbian& op);

// Attention is two halves: every row's keys and values are stored before any row reads them.
void storeKeysAndValues(const Context& context, const Attention& op);
void execute(const Context& context, const Attention& op);

// Fills in the scan of each row that asked for one.
void scanRows(const Context& context, BufferId logits);

}  // namespace tokenstep::cpu
