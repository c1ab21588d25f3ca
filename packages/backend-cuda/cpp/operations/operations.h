// Each operation of a plan, as launches on the stream. What is launched depends on the batch's shape alone.
#pragma once

#include "fusion.h"
#include "host_rows.h"
#include "pages.h"
#include "transfers.h"
#include "tuning.h"
#include "variants.h"
#include "weights.h"
#include "workspace.h"

namespace tokenstep::cuda {

struct Context {
  const Plan& plan;
  Stream& stream;
  Limits limits;
  const Tuning* tuning;
  const Weights& weights;
  const std::vector<PageLayout>& layouts;  // for each page group
  const Workspace& workspace;
  const HostRows& hostRows;
  const Row* hostCopyOfRows;
  BatchShape shape;
  unsigned rows;                         // fewer than the shape's, once those with no output have been dropped
  std::vector<const Variant*> variants;  // by their slots

  Row* deviceRows() const { return reinterpret_cast<Row*>(shape.header + 1); }
  DeviceChunk* deviceChunks() const { return reinterpret_cast<DeviceChunk*>(deviceRows() + shape.rows); }
  Buffer buffer(BufferId id) const { return workspace.buffer(id); }
  const CachePlace& cache(CachePart cache) const { return layouts[cache.group].places[cache.part]; }
};

// The launches of each operation in the table. Those that keep a state follow ChunkState in batch.h.
#define TS_DECLARE(Struct, Name) void execute(const Context& context, const Struct& op, const Fused& fused);
TS_OPERATIONS(TS_DECLARE)
#undef TS_DECLARE

// The first half of an attention: every row's keys and values are stored before any row reads them.
void storeKeysAndValues(const Context& context, const Attention& op, const Fused& fused);

// With a method of the caller's choice. It does nothing, and returns false, if that does not suit the matmul or the
// rows.
bool multiplyBy(const MatmulMethod& method, const Context& context, const Matmul& op);

// With the kernel for long runs of rows or without it, at `place`. It does nothing, and returns false, if that kernel
// does not suit the heads or the rows.
bool attendBy(bool isTiled, const Context& context, const Attention& op, const CachePlace& place);

// For trials. The noise is finite, as floats or as halves. A row's digest is a hash of its bits.
void fillWithNoise(Stream& stream, Buffer buffer, unsigned rows);
void digestRows(Stream& stream, Buffer buffer, unsigned rows, uint32_t* digests);

// A product that some row's variant changes is two halves: its plain sums, and then all that follows them.
bool isAdapted(const Context& context, const Product& product);
Buffer plainSums(const Context& context, const Product& product, bool ofGate);
void finishAdapted(const Context& context, const Matmul& op, const Product& product);

// Adds the vectors that the rows' variants have after `after` operations.
void steer(const Context& context, size_t after);

// Before the first operation, and after the last.
void prepareRotations(const Context& context);
void scanRows(const Context& context, BufferId logits);

// How much of the workspace's scratch each needs.
size_t scratchBytes(const Plan& plan, const Matmul& op);
size_t scratchBytes(const Plan& plan, const Attention& op);
size_t scratchBytes(const Plan& plan, const Hebbian& op);
size_t scratchBytes(const Plan&, const auto&) { return 0; }
size_t scanScratchBytes(const Plan& plan, int width);

// Whether the kernels that this GPU runs were built for sm_90 or later, and so may overlap. Throws if it can run none.
bool kernelsOverlap();

}  // namespace tokenstep::cuda
