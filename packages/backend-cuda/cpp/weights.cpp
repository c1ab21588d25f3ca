#include "weights.h"

#include <algorithm>
#include <utility>

#include "error.h"
#include "panels.h"
#include "weight_reader.h"

namespace tokenstep::cuda {
namespace {

// Interleaves `rows` rows, as a file has them, into a panel. The last row also fills any that are left over.
template <class F>
void pack(const uint8_t* bytes, int rows, int blocks, std::byte* panel) {
  using Layout = PieceLayout<F>;
  const PanelShape shape = PanelShape::of<F>(blocks * F::Inputs);
  for (int piece = 0; piece < shape.pieces; piece++, panel += Layout::Bytes) {
    const int first = piece * Layout::Blocks, count = std::min(Layout::Blocks, blocks - first);
    for (int row = 0; row < PanelRows; row++) {
      const uint8_t* stored = bytes + (size_t(std::min(row, rows - 1)) * blocks + first) * F::Bytes;
      uint32_t words[Layout::Words] = {};
      if constexpr (FloatFormat<F>) {
        std::memcpy(words, stored, count * F::Bytes);
      } else {
        Half halves[Layout::Blocks * F::Halves + 1];
        for (int block = 0; block < count; block++)
          F::split(stored + block * F::Bytes, words + Layout::FirstBlockWord + block * F::Words,
                   halves + block * F::Halves);
        std::memcpy(words, halves, count * F::Halves * sizeof(Half));
      }
      for (int word = 0; word < shape.bytesOf(piece) / PanelWordBytes; word++)
        std::memcpy(panel + 4 * Layout::place(word, row), words + word, 4);
    }
  }
}

constexpr auto Packers = AllFormats::table([]<class F>(F) { return pack<F>; });

size_t panelBytes(const Weight& weight) { return panelShape(weight.loaded->id, weight.columns).bytes(); }

void packRows(const Weight& weight, const uint8_t* bytes, int rows, std::byte* panel) {
  Packers[weight.loaded->id](bytes, rows, weight.columns / weight.loaded->blockInputs, panel);
}

size_t slabBytes(const Weight& weight) {
  return weight.isVector ? weight.columns * sizeof(float) : ceilDiv(weight.slabRows(), PanelRows) * panelBytes(weight);
}

size_t deviceBytes(const Weight& weight) {
  return roundUp(weight.rows / weight.slabRows() * slabBytes(weight), size_t(256));
}

// A weight in the runs of rows that are read at once. None crosses the edge of a slab.
struct Reads {
  const Weight& weight;
  const int step = rowsPerRead(weight), perSlab = ceilDiv(weight.slabRows(), step);

  int count() const { return weight.rows / weight.slabRows() * perSlab; }
  int firstRow(int read) const { return read / perSlab * weight.slabRows() + read % perSlab * step; }
  // Where one starts on the device, and so where the one before it ends.
  size_t offset(int read) const {
    return read / perSlab * slabBytes(weight) + read % perSlab * step / PanelRows * panelBytes(weight);
  }
};

// Lays out some rows as the device wants them, and returns their checksum.
uint64_t stage(const Weight& weight, int firstRow, int rows, std::byte* to) {
  const WeightRows read = readRows(weight, firstRow, rows);
  if (weight.isVector) {
    weight.loaded->decode(read.bytes.data(), weight.columns, reinterpret_cast<float*>(to));
    return read.checksum;
  }
  for (int row = 0; row < rows; row += PanelRows, to += panelBytes(weight)) {
    packRows(weight, &read.bytes[row * weight.loaded->rowBytes(weight.columns)], rows - row, to);
  }
  return read.checksum;
}

}  // namespace

Weights::Weights(const Plan& plan) : offloaded(plan, {panelBytes, packRows}), plan_(plan) {
  size_t total = 0, free, capacity;
  for (const Weight& weight : plan.weights) {
    missing_.insert(WeightId(offsets_.size()));
    offsets_.push_back(total);
    if (!weight.isOffloaded()) total += deviceBytes(weight);
  }
  spareOffset_ = total;
  for (const auto& [op, ids] : offloaded.experts.matmuls()) {
    size_t end = spareOffset_;
    for (WeightId id : ids) total = std::max(total, end += deviceBytes(plan.weights[id]));
  }
  check(cudaMemGetInfo(&free, &capacity));
  if (total > free) {
    throw Error("OUT_OF_MEMORY", "The weights need " + std::to_string(ceilDiv(total, size_t(1) << 20)) +
                                     " MiB and the GPU has " + std::to_string(free >> 20) +
                                     " MiB free: quantise the model, use a smaller one, or free the GPU's memory.");
  }
  memory_ = DeviceMemory(total);
}

void Weights::borrowRoom(std::span<const WeightId> ids) {
  size_t next = spareOffset_;
  for (WeightId id : ids) offsets_[id] = std::exchange(next, next + deviceBytes(plan_.weights[id]));
}

std::span<std::byte> Weights::slab(WeightId id, int slab) const {
  const size_t bytes = slabBytes(plan_.weights[id]);
  return {memory_.at(offsets_[id] + slab * bytes), bytes};
}

uint64_t Weights::load(WeightId id, ThreadPool& pool, Stream& stream) {
  const Weight& weight = plan_.weights[id];
  missing_.erase(id);
  if (weight.isOffloaded()) return offloaded.load(id);
  const Reads reads{weight};
  const int perCopy = int(std::max<size_t>(1, (32 << 20) / reads.offset(1)));
  std::atomic<uint64_t> checksum = 0;
  for (int first = 0; first < reads.count(); first += perCopy) {
    const int end = std::min(reads.count(), first + perCopy);
    const size_t start = reads.offset(first), bytes = reads.offset(end) - start;
    if (staging_.size() < bytes) staging_ = PinnedMemory(bytes);
    pool.forEach(end - first, [&](int task) {
      const int read = first + task, row = reads.firstRow(read);
      checksum += stage(weight, row, reads.firstRow(read + 1) - row, staging_.at(reads.offset(read) - start));
    });
    stream.copy(memory_.at(offsets_[id] + start), staging_.at(), bytes, cudaMemcpyHostToDevice);
    stream.wait();
  }
  if (std::all_of(plan_.weights.begin() + id + 1, plan_.weights.end(), std::mem_fn(&Weight::isOffloaded)))
    staging_ = {};
  return checksum;
}

}  // namespace tokenstep::cuda
