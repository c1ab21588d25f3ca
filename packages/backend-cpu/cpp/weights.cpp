#include "weights.h"

#include <algorithm>

#include "error.h"
#include "panels.h"
#include "system/memory_nodes.h"
#include "weight_reader.h"

namespace tokenstep::cpu {
namespace {

template <class F>
void decodeLane(const std::byte* panel, int lane, int blocks, float* values) {
  for (int index = 0; index < blocks; index++) {
    const auto& block = reinterpret_cast<const PanelBlock<F>*>(panel)[index];
    if constexpr (FloatFormat<F>) {
      values[index] = widen(block.elements[lane]);
    } else {
      const auto* words = reinterpret_cast<const uint32_t*>(block.words);
      const auto* halves = reinterpret_cast<const Half*>(block.halves);
      decodeBlock<F>({words + lane, halves + lane, Lanes}, values + index * F::Inputs);
    }
  }
}

struct PanelFormat {
  size_t blockBytes;
  void (*pack)(const uint8_t* bytes, int rows, int blocks, std::byte* panel);
  void (*decodeLane)(const std::byte* panel, int lane, int blocks, float* values);
};

constexpr auto PanelFormats =
    AllFormats::table([]<class F>(F) { return PanelFormat{sizeof(PanelBlock<F>), packPanel<F>, decodeLane<F>}; });

const PanelFormat& panelFormat(const Weight& weight) { return PanelFormats[weight.loaded->id]; }
int blocksInRow(const Weight& weight) { return weight.columns / weight.loaded->blockInputs; }
size_t panelsInSlab(const Weight& weight) { return ceilDiv(weight.slabRows(), Lanes); }
size_t panelBytes(const Weight& weight) { return blocksInRow(weight) * panelFormat(weight).blockBytes; }

void pack(const Weight& weight, const uint8_t* bytes, int rows, std::byte* panel) {
  panelFormat(weight).pack(bytes, rows, blocksInRow(weight), panel);
}

}  // namespace

Weights::Weights(const Plan& plan) : offloaded(plan, {panelBytes, pack}), plan_(plan) {
  size_t total = 0;
  for (const Weight& weight : plan.weights) {
    offsets_.push_back(total);
    if (weight.isOffloaded()) continue;
    const size_t bytes = weight.isVector ? weight.columns * sizeof(float)
                                         : weight.rows / weight.slabRows() * panelsInSlab(weight) * panelBytes(weight);
    total += roundUp(bytes, CacheLine);
  }
  try {
    memory_ = Memory(total);
  } catch (const std::bad_alloc&) {
    throw Error("OUT_OF_MEMORY", "The weights need " + std::to_string(total >> 20) +
                                     " MiB, which is more than is free: quantise the model, or use a smaller one.");
  }
  spreadOverMemoryNodes({memory_.data(), total});
}

uint64_t Weights::load(WeightId id, ThreadPool& pool) {
  const Weight& weight = plan_.weights[id];
  if (weight.isOffloaded()) return offloaded.load(id);
  if (weight.isVector) {
    const WeightRows read = readRows(weight, 0, 1);
    weight.loaded->decode(read.bytes.data(), weight.columns, reinterpret_cast<float*>(start(id)));
    return read.checksum;
  }
  const int step = rowsPerRead(weight), slabRows = weight.slabRows(), reads = ceilDiv(slabRows, step);
  std::atomic<uint64_t> checksum = 0;
  pool.forEach(weight.rows / slabRows * reads, [&](int task) {
    const int slab = task / reads, first = task % reads * step, rows = std::min(step, slabRows - first);
    const WeightRows read = readRows(weight, slab * slabRows + first, rows);
    checksum += read.checksum;
    for (int row = 0; row < rows; row += Lanes) {
      const uint8_t* bytes = &read.bytes[row * weight.loaded->rowBytes(weight.columns)];
      pack(weight, bytes, rows - row, panel(id, slab, first + row));
    }
  });
  return checksum;
}

std::byte* Weights::panel(WeightId id, int slab, int row) const {
  const Weight& weight = plan_.weights[id];
  if (weight.isOnDisk) return offloaded.experts.slab(id, slab) + row / Lanes * panelBytes(weight);
  return start(id) + (slab * panelsInSlab(weight) + row / Lanes) * panelBytes(weight);
}

void Weights::decodeRow(WeightId id, int row, float* values) const {
  const Weight& weight = plan_.weights[id];
  panelFormat(weight).decodeLane(panel(id, 0, row), row % Lanes, blocksInRow(weight), values);
}

}  // namespace tokenstep::cpu
