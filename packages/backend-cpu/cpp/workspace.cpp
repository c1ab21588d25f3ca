#include "workspace.h"

#include <algorithm>

#include "recipe/formats/all.h"
#include "recipe/math.h"

namespace tokenstep::cpu {

void Workspace::begin(Batch& batch, Pages& pages, States& states) {
  quantized.resize(AllFormats::Count);
  placeRows(batch, pages);
  if (plan_.stateFloats) placeStates(batch, states);
  placeBuffers(*batch.entry);
  computeRotations();
}

void Workspace::placeRows(Batch& batch, Pages& pages) {
  chunkPages_.clear();
  for (Chunk& chunk : batch.chunks) {
    std::vector<Half*>& table = chunkPages_.emplace_back();
    for (int32_t page : chunk.pages)
      table.push_back(int(table.size()) < chunk.filledPages() ? pages.find(page) : pages.get(page));
    if (chunk.copyFrom) pages.copy(*chunk.copyFrom, chunk.pages[chunk.position / PageTokens]);
  }
  order_.assign(batch);
  rows.clear();
  for (const BatchRow& row : order_.rows) rows.push_back({row, chunkPages_[row.chunk].data()});
}

void Workspace::placeStates(const Batch& batch, States& states) {
  chunks.clear();
  states.beginBatch();
  for (int index = 0; index < int(batch.chunks.size()); index++) {
    const ChunkState& state = batch.chunks[index].state;
    const float* from = state.from ? states.find(*state.from) : nullptr;
    chunks.push_back({from, states.make(state.to), state.replay, state.journal, order_.placesOf(index)});
  }
}

void Workspace::placeBuffers(const Entry& entry) {
  for (BufferId id = 0; id < int(buffers_.size()); id++) {
    Buffer& buffer = buffers_[id];
    // An odd number of cache lines, so that a tile's rows do not compete for the same cache sets.
    const size_t stride = size_t(ceilDiv(plan_.bufferWidths[id], Lanes) | 1) * Lanes;
    const bool isOutput = id == entry.output;
    const size_t count = isOutput ? order_.outputRows : rows.size();
    const auto callers = [&](size_t row) { return isOutput ? rows[row].output->logits : nullptr; };
    size_t own = 0;
    for (size_t row = 0; row < count; row++) own += !callers(row);
    buffer.memory.reserve(own * stride * sizeof(float));
    buffer.rows.clear();
    for (size_t row = 0, next = 0; row < count; row++) {
      buffer.rows.push_back(callers(row) ? callers(row) : buffer.memory.as<float>() + stride * next++);
    }
  }
}

void Workspace::computeRotations() {
  rotations_.resize(plan_.ropeTables.size());
  for (size_t table = 0; table < rotations_.size(); table++) {
    const std::vector<float>& frequencies = plan_.ropeTables[table];
    const size_t pairs = frequencies.size();
    rotations_[table].resize(rows.size() * 2 * pairs);
    for (size_t row = 0; row < rows.size(); row++) {
      for (size_t pair = 0; pair < pairs; pair++) {
        const Rotation turn = rotation(plan_.angle(rows[row].position, frequencies[pair]));
        rotations_[table][row * 2 * pairs + pair] = turn.cos;
        rotations_[table][(row * 2 + 1) * pairs + pair] = turn.sin;
      }
    }
  }
}

}  // namespace tokenstep::cpu
