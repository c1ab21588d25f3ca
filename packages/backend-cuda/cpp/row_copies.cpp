#include "row_copies.h"

#include <algorithm>
#include <utility>

namespace tokenstep::cuda {

void RowCopies::begin(Batch& batch) {
  const size_t rows = order_.rows.size();
  size_t floats = 0;
  for (BufferId input : batch.entry->inputs) floats += rows * workspace_.buffer(input).stride;
  for (const Chunk& chunk : batch.chunks) {
    for (const Snapshot& snapshot : chunk.snapshots)
      floats += size_t(snapshot.rows) * workspace_.buffer(snapshot.buffer).stride;
  }
  if (floats * sizeof(float) > staging_.size()) staging_ = PinnedMemory(floats * sizeof(float));
  takenFloats_ = 0;
  arrivals_.clear();

  for (size_t input = 0; input < batch.entry->inputs.size(); input++) {
    const Buffer target = workspace_.buffer(batch.entry->inputs[input]);
    const Buffer staged{take(rows * target.stride), target.width, target.stride};
    const size_t bytes = rows * target.stride * sizeof(float);
    std::fill_n(staged.values, rows * target.stride, 0.f);
    for (int row = 0; row < int(rows); row++) {
      const Chunk& chunk = batch.chunks[order_.rows[row].chunk];
      const size_t rowInChunk = order_.rows[row].position - chunk.position;
      std::copy_n(chunk.inputs[input].data() + rowInChunk * target.width, target.width, staged[row]);
    }
    stream_.copy(target.values, staged.values, bytes, cudaMemcpyHostToDevice);
    batch.work.toDevice.bytes += double(bytes);
  }
}

void RowCopies::queueSnapshots(Batch& batch, size_t operations) {
  for (int chunk = 0; chunk < int(batch.chunks.size()); chunk++) {
    for (Snapshot& snapshot : batch.chunks[chunk].snapshots) {
      if (snapshot.after != operations) continue;
      const Buffer source = workspace_.buffer(snapshot.buffer);
      const std::span<const int> places = order_.placesOf(chunk, snapshot);
      for (int first = 0, end = 1; first < snapshot.rows; first = end++) {
        while (end < snapshot.rows && places[end] == places[end - 1] + 1) end++;
        float* staged = take(size_t(end - first) * source.stride);
        const size_t bytes = (size_t(end - first - 1) * source.stride + source.width) * sizeof(float);
        stream_.copy(staged, source[places[first]], bytes, cudaMemcpyDeviceToHost);
        batch.work.fromDevice.bytes += double(bytes);
        arrivals_.push_back({staged, snapshot.values.data() + size_t(first) * source.width, end - first, source});
      }
    }
  }
}

void RowCopies::finish() {
  for (const auto& [from, to, rows, layout] : arrivals_) {
    for (size_t row = 0; row < size_t(rows); row++)
      std::copy_n(from + row * layout.stride, layout.width, to + row * layout.width);
  }
}

float* RowCopies::take(size_t floats) {
  return staging_.at<float>() + std::exchange(takenFloats_, takenFloats_ + floats);
}

}  // namespace tokenstep::cuda
