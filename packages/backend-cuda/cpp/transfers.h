#pragma once

#include <span>
#include <vector>

#include "device_batch.h"
#include "rows.h"
#include "system/device_memory.h"
#include "system/slot_pool.h"

namespace tokenstep::cuda {

// Larger batches take long enough that their launches cost nothing.
constexpr int MostGraphRows = 32;

// All that decides the launches of a batch of up to that many rows. Batches of one shape can share a graph.
struct BatchShape {
  const Entry* entry;
  BatchHeader* header;
  int rows, outputRows;
  int chunks;  // 0 for a plan without states
  int spans;   // a power of two, and enough for every row
  bool scans, sums, repeats;
  std::vector<int> variants;  // their ids, in order

  auto operator<=>(const BatchShape&) const = default;
};

// The way of a batch to the device and of its results back, through pinned memory. Each is counted in its Work.
class Transfers {
 public:
  Transfers(const Plan& plan, Stream& stream);

  // Queues the copy of a batch, for all of its steps.
  BatchShape send(Batch& batch, std::span<SlotPool> pages, SlotPool& states);

  // Those of the batch that was last sent.
  const Row* rows() const { return batch_.host.at<Row>(sizeof(BatchHeader)); }
  const RowOrder& order() const { return order_; }

  // Waits for the device, and fills in the logits that were asked for. One wait serves unless there are many.
  void receive(Batch& batch, Buffer logits);

  // Fills in the scans of one step, after `receive`.
  void readScans(int step);

 private:
  size_t writePageTable(const Chunk& chunk, std::span<SlotPool> pages, size_t offset);
  void writeRows(const Batch& batch, const std::vector<Half* const*>& chunkPages, const std::vector<int>& variants);
  BatchHeader writeRepeat(const Batch& batch, size_t offset);
  DeviceChunk placeChunk(const Batch& batch, int index, SlotPool& states) const;

  const Plan& plan_;
  Stream& stream_;
  RowOrder order_;
  Staged batch_, results_;
  PinnedMemory logits_;
  size_t rowResultBytes_ = 0, scanBytes_ = 0, resultBytes_ = 0;  // the choices of a batch that repeats follow its scans
  Event sending_, sent_, receiving_, received_;
};

}  // namespace tokenstep::cuda
