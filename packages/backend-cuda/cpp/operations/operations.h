// Each operation of a plan, as launches on the stream. What is launched depends on the batch's shape alone.
#pragma once

#include "fusion.h"
#include "pages.h"
#include "transfers.h"
#include "weights.h"
#include "workspace.h"

namespace tokenstep::cuda {

struct Context {
  const Plan& plan;
  Stream& stream;
  int multiprocessors;
  const Weights& weights;
  const PageLayout& pages;
  const Workspace& workspace;
  BatchShape shape;
  unsigned rows;  // fewer than the shape's, once those with no output have been dropped

  Row* deviceRows() const { return reinterpret_cast<Row*>(shape.header + 1); }
  const DeviceChunk* deviceChunks() const { return reinterpret_cast<DeviceChunk*>(deviceRows() + shape.rows); }
  Buffer buffer(BufferId id) const { return workspace.buffer(id); }
};

void execute(const Context& context, const Embed& op, const Fused& fused);
void execute(const Context& context, const Norm& op, const Fused& fused);
void execute(const Context& context, const Rope& op, const Fused& fused);
void execute(const Context& context, const Gate& op, const Fused& fused);
void execute(const Context& context, const Concat& op, const Fused& fused);
void execute(const Context& context, const Hadamard& op, const Fused& fused);
void execute(const Context& context, const Route& op, const Fused& fused);
void execute(const Context& context, const Mix& op, const Fused& fused);
void execute(const Context& context, const Matmul& op, const Fused& fused);

// These follow ChunkState in batch.h.
void execute(const Context& context, const Convolve& op, const Fused& fused);
void execute(const Context& context, const Delay& op, const Fused& fused);
void execute(const Context& context, const Delta& op, const Fused& fused);
void execute(const Context& context, const Hebbian& op, const Fused& fused);

// Attention is two halves: every row's keys and values are stored before any row reads them.
void storeKeysAndValues(const Context& context, const Attention& op, const Fused& fused);
void execute(const Context& context, const Attention& op, const Fused& fused);

// Before the first operation, and after the last.
void prepareRotations(const Context& context);
void scanRows(const Context& context, BufferId logits);

// How much of the workspace's scratch each needs.
size_t scratchBytes(const Plan& plan, const Matmul& op);
size_t scratchBytes(const Plan& plan, const Attention& op);
size_t scratchBytes(const Plan& plan, const Hebbian& op);
size_t scratchBytes(const Plan&, const auto&) { return 0; }
size_t scanScratchBytes(int width);

// Whether the kernels that this GPU runs were built for sm_90 or later, and so may overlap. Throws if it can run none.
bool kernelsOverlap();

}  // namespace tokenstep::cuda
