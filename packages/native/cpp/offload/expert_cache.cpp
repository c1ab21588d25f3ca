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

// A wrong guess costs the disk a whole read, and a right one saves only part of one. So guesses are acted on only while
// this share of the last few has been right.
constexpr double LeastAccuracy = 0.7, GuessesRemembered = 64;
// For each layer. The less likely an expert, the more often the guess is wrong.
constexpr size_t MostGuesses = 4;

// The matmul of a router's scores, if it is the usual kind: it is in memory, and writes nothing else.
const Matmul* plainScorer(const Plan& plan, const Operation& before, const Route& route) {
  const auto* op = std::get_if<Matmul>(&before);
  if (!op || op->slabs > 1 || op->products.size() > 1) return nullptr;
  const Product& product = op->products[0];
  return product.output == route.input && !product.gate && !plan.weights[product.weight].isOnDisk ? op : nullptr;
}

// log2(2^a + 2^b)
double addPowers(double a, double b) { return std::max(a, b) + std::log2(1 + std::exp2(-std::abs(a - b))); }

}  // namespace

ExpertCache::ExpertCache(const Plan& plan, PanelLayout layout, Readers& readers)
    : plan_(plan), layout_(layout), readers_(readers), slabs_(plan.weights.size()) {
  for (const auto& [name, entry] : plan.entries) findLayers(entry);
}

void ExpertCache::findLayers(const Entry& entry) {
  const Matmul* first = nullptr;
  Router router{}, earlier{};
  for (size_t index = 0; index < entry.operations.size(); index++) {
    const Operation& operation = entry.operations[index];
    if (const auto* route = std::get_if<Route>(&operation)) {
      first = nullptr;
      const Matmul* scores = index > 0 ? plainScorer(plan_, entry.operations[index - 1], *route) : nullptr;
      earlier = std::exchange(router, {scores, route, nullptr});
    }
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
    if (router.firstReader || !router.scores || op->choices != router.route->choices) continue;
    router.firstReader = first;
    const bool followsItsLike = earlier.firstReader && earlier.scores->input == router.scores->input &&
                                earlier.route->input == router.route->input;
    if (followsItsLike) routersAfter_[earlier.route] = router;
  }
}

std::span<const WeightId> ExpertCache::weightsOf(const Matmul& op) const {
  const auto found = weights_.find(&op);
  return found == weights_.end() ? std::span<const WeightId>() : found->second;
}

const Router* ExpertCache::routerAfter(const Route& op) const {
  const auto found = routersAfter_.find(&op);
  return found == routersAfter_.end() ? nullptr : &found->second;
}

// Calls `visit(weight, index, slab)` for each matrix of these experts, in the order in which the layer needs them.
void ExpertCache::forEachMatrix(const Matmul& layer, std::span<const int> slabs, const auto& visit) {
  for (const Matmul* op : layers_.at(&layer)) {
    for (int index : slabs) {
      for (WeightId id : weightsOf(*op)) visit(plan_.weights[id], index, slabs_[id][index]);
    }
  }
}

void ExpertCache::hold(const Matmul& layer, std::span<const int> rowsOfSlab, WeightReads& counts) {
  release();
  judgeGuess(layer, rowsOfSlab);
  const double now = double(holds_++) / double(layers_.size()) / HalfLife;
  std::vector<int> chosen;
  for (int index = 0; index < layer.slabs; index++) {
    if (rowsOfSlab[index] > 0) chosen.push_back(index);
  }
  size_t matrices = 0;
  forEachMatrix(layer, chosen, [&](const Weight&, int, Slab&) { matrices++; });
  held_.reserve(matrices);
  // Those that are here are put out of reach before room is made for the others.
  forEachMatrix(layer, chosen, [&](const Weight&, int index, Slab& slab) {
    if (idle_.erase({slab.worth, &slab})) {
      held_.push_back(&slab);
      (slab.read ? counts.misses : counts.hits)++;
    }
    slab.worth = addPowers(slab.worth, now + std::log2(rowsOfSlab[index]));
  });
  forEachMatrix(layer, chosen, [&](const Weight& weight, int index, Slab& slab) {
    if (slab.memory.data()) return;
    startRead(weight, index, slab, counts);
    held_.push_back(&slab);
    counts.misses++;
  });
  readAhead(counts);
}

void ExpertCache::startRead(const Weight& weight, int index, Slab& slab, WeightReads& counts) {
  Memory memory = makeRoom(layout_.slabBytes(weight));
  slab.read = readers_.submit([this, &weight, index, to = memory.data()] { readSlab(weight, index, to); });
  bytes_ += memory.size();
  slab.memory = std::move(memory);
  counts.bytes += double(weight.slabRows() * weight.stored->rowBytes(weight.columns));
}

void ExpertCache::judgeGuess(const Matmul& layer, std::span<const int> rowsOfSlab) {
  const Guess guess = std::exchange(guessed_, {});
  if (guess.layer != &layer) return;
  for (int index : guess.slabs) accuracy_ += ((rowsOfSlab[index] > 0) - accuracy_) / GuessesRemembered;
}

// Keeps the disk busy while the next layer's attention is computed.
void ExpertCache::readAhead(WeightReads& counts) {
  guessed_ = std::exchange(expected_, {});
  if (!guessed_.layer) return;
  const std::vector<Slab>& slabs = slabs_[weightsOf(*guessed_.layer)[0]];
  std::erase_if(guessed_.slabs, [&](int index) { return slabs[index].memory.data(); });
  guessed_.slabs.resize(std::min(guessed_.slabs.size(), MostGuesses));
  if (accuracy_ < LeastAccuracy) return;
  forEachMatrix(*guessed_.layer, guessed_.slabs, [&](const Weight& weight, int index, Slab& slab) {
    const bool hasRoom = !idle_.empty() || bytes_ + layout_.slabBytes(weight) <= plan_.expertCacheBytes;
    if (slab.memory.data() || !hasRoom) return;
    readAhead_.reserve(readAhead_.size() + 1);
    startRead(weight, index, slab, counts);
    readAhead_.push_back(&slab);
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
  for (; !readAhead_.empty(); readAhead_.pop_back()) idle_.emplace(readAhead_.back()->worth, readAhead_.back());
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
    Slab& slab = *idle_.extract(idle_.begin()).value().second;
    if (slab.read) readers_.wait(*std::exchange(slab.read, nullptr));
    Memory dropped = std::exchange(slab.memory, {});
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
