#include "offload/expert_cache.h"

#include <algorithm>
#include <utility>

#include "system/stopwatch.h"
#include "weight_reader.h"

namespace tokenstep {
namespace {

// A use counts half as much after this many batches. By recency alone, a cache that is smaller than a few tokens'
// experts would drop each just before its layer came round again.
constexpr double HalfLife = 256;

// log2(2^a + 2^b)
double addPowers(double a, double b) { return std::max(a, b) + std::log2(1 + std::exp2(-std::abs(a - b))); }

}  // namespace

ExpertCache::ExpertCache(const Plan& plan, PanelLayout layout, Readers& readers)
    : plan_(plan), layout_(layout), readers_(readers), slabs_(plan.weights.size()) {
  for (const auto& [name, entry] : plan.entries) findLayers(entry);
}

void ExpertCache::findLayers(const Entry& entry) {
  const Matmul* first = nullptr;
  for (const Operation& operation : entry.operations) {
    if (std::holds_alternative<Route>(operation)) first = nullptr;
    const auto* op = std::get_if<Matmul>(&operation);
    if (!op) continue;
    std::set<WeightId> onDisk;
    for (const Product& product : op->products) {
      for (WeightId id : {product.weight, product.gate.value_or(product.weight)}) {
        if (plan_.weights[id].isOnDisk) onDisk.insert(id);
      }
    }
    if (onDisk.empty()) continue;
    for (WeightId id : onDisk) slabs_[id].resize(op->slabs);
    weights_[op].assign(onDisk.begin(), onDisk.end());
    if (!first || !op->choices || op->choices != first->choices) first = op;
    layers_[first].push_back(op);
  }
}

std::span<const WeightId> ExpertCache::weightsOf(const Matmul& op) const {
  const auto found = weights_.find(&op);
  return found == weights_.end() ? std::span<const WeightId>() : found->second;
}

void ExpertCache::hold(const Matmul& first, std::span<const int> rowsOfSlab, WeightReads& counts) {
  release();
  const double now = double(holds_++) / double(layers_.size()) / HalfLife;
  const auto forEachChosen = [&](const auto& visit) {
    for (const Matmul* op : layers_.at(&first)) {
      for (int index = 0; index < op->slabs; index++) {
        if (rowsOfSlab[index] == 0) continue;
        for (WeightId id : weightsOf(*op)) visit(plan_.weights[id], index, slabs_[id][index]);
      }
    }
  };
  size_t chosen = 0;
  forEachChosen([&](const Weight&, int, Slab&) { chosen++; });
  held_.reserve(chosen);
  // Those that are here are put out of reach before room is made for the others.
  forEachChosen([&](const Weight&, int index, Slab& slab) {
    if (idle_.erase({slab.worth, &slab})) held_.push_back(&slab), counts.hits++;
    slab.worth = addPowers(slab.worth, now + std::log2(rowsOfSlab[index]));
  });
  forEachChosen([&](const Weight& weight, int index, Slab& slab) {
    if (slab.memory.data()) return;
    Memory memory = makeRoom(layout_.slabBytes(weight));
    slab.read = readers_.submit([this, &weight, index, to = memory.data()] { readSlab(weight, index, to); });
    bytes_ += memory.size();
    slab.memory = std::move(memory);
    held_.push_back(&slab);
    counts.misses++;
    counts.bytes += double(weight.slabRows() * weight.stored->rowBytes(weight.columns));
  });
}

bool ExpertCache::isReady(const Matmul& op, int slab) const {
  return std::ranges::all_of(weightsOf(op), [&](WeightId id) {
    const auto& read = slabs_[id][slab].read;
    return !read || (readers_.isDone(*read) && !read->failure);
  });
}

void ExpertCache::await(const Matmul& op, int slab, WeightReads& counts) const {
  const Stopwatch stopwatch(counts.waitMs);
  for (WeightId id : weightsOf(op)) {
    const auto& read = slabs_[id][slab].read;
    if (read && readers_.wait(*read)) std::rethrow_exception(read->failure);
  }
}

// A batch that failed or gave way may have left reads under way.
void ExpertCache::release() {
  for (; !held_.empty(); held_.pop_back()) {
    Slab& slab = *held_.back();
    if (slab.read && readers_.wait(*slab.read)) {
      bytes_ -= slab.memory.size();
      slab.memory = {};
    } else {
      idle_.emplace(slab.worth, &slab);
    }
    slab.read.reset();
  }
}

// Memory that is in use already is far quicker to fill than fresh pages.
Memory ExpertCache::makeRoom(size_t bytes) {
  Memory reused;
  while (bytes_ + bytes > plan_.expertCacheBytes && !idle_.empty()) {
    Memory dropped = std::exchange(idle_.extract(idle_.begin()).value().second->memory, {});
    bytes_ -= dropped.size();
    if (dropped.size() == bytes) reused = std::move(dropped);
  }
  return reused.data() ? std::move(reused) : Memory(bytes);
}

void ExpertCache::readSlab(const Weight& weight, int slab, std::byte* to) const {
  const size_t rowBytes = weight.loaded->rowBytes(weight.columns);
  std::vector<uint8_t> converted;
  for (int first = 0, rows; first < weight.slabRows(); first += rows) {
    rows = std::min(rowsPerDiskRead(weight), weight.slabRows() - first);
    const uint8_t* bytes = viewRows(weight, slab * weight.slabRows() + first, rows, converted);
    for (int row = 0; row < rows; row += PanelLayout::Rows, to += layout_.panelBytes(weight))
      layout_.pack(weight, bytes + row * rowBytes, rows - row, to);
  }
}

}  // namespace tokenstep
