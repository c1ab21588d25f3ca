#include "workspace.h"

#include <algorithm>

#include "recipe/formats/all.h"
#include "recipe/math.h"

namespace tokenstep::cpu {

void Workspace::begin(Batch& batch, std::span<Pages> pages, States& states) {
  quantized.resize(AllFormats::Count);
  deferred.clear();
  this->batch = &batch;
  order_.assign(batch);
  rows = order_.rows;
  placePages(batch, pages);
  if (batch.hasStates()) placeStates(batch, states);
  placeBuffers(*batch.entry);
  copyInputs(batch);
  computeRotations();
}

void Workspace::placeVariants(const Batch& batch, const std::map<int, Variant>& variants) {
  rowVariants.clear();
  for (size_t row = 0; row < rows.size(); row++) {
    const std::optional<int> id = batch.chunks[rows[row].chunk].variant;
    if (!id) continue;
    rowVariants.resize(rows.size());
    rowVariants[row] = &findVariant(variants, *id);
  }
}

void Workspace::steer(size_t operations) const {
  for (size_t row = 0; row < std::min(rows.size(), rowVariants.size()); row++) {
    const auto* steering = rowVariants[row] ? rowVariants[row]->steering(operations) : nullptr;
    if (!steering) continue;
    const auto& [id, vector] = *steering;
    float* values = buffer(id)[row];
    for (size_t column = 0; column < vector.size(); column++) values[column] += vector[column];
  }
}

void Workspace::takeSnapshots(Batch& batch, size_t operations) const {
  for (int chunk = 0; chunk < int(batch.chunks.size()); chunk++) {
    for (Snapshot& snapshot : batch.chunks[chunk].snapshots) {
      if (snapshot.after != operations) continue;
      float* next = snapshot.values.data();
      for (int row : order_.placesOf(chunk, snapshot))
        next = std::copy_n(buffer(snapshot.buffer)[row], plan_.bufferWidths[snapshot.buffer], next);
    }
  }
}

void Workspace::placePages(const Batch& batch, std::span<Pages> pages) {
  pageTables_.clear();
  for (const Chunk& chunk : batch.chunks) {
    for (size_t group = 0; group < chunk.pages.size(); group++)
      pageTables_.push_back(pages[group].prepare(chunk.pages[group], chunk.position));
  }
}

void Workspace::placeStates(const Batch& batch, States& states) {
  chunks.clear();
  states.beginBatch();
  for (int index = 0; index < int(batch.chunks.size()); index++) {
    const ChunkState& state = *batch.chunks[index].state;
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

void Workspace::copyInputs(const Batch& batch) {
  for (size_t input = 0; input < batch.entry->inputs.size(); input++) {
    const BufferId id = batch.entry->inputs[input];
    const size_t width = plan_.bufferWidths[id];
    for (size_t row = 0; row < rows.size(); row++) {
      const Chunk& chunk = batch.chunks[rows[row].chunk];
      std::copy_n(chunk.inputs[input].data() + (rows[row].position - chunk.position) * width, width, buffer(id)[row]);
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
