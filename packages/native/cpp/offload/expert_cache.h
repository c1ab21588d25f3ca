// The experts that have been read from disk, each of their matrices in its backend's layout. A slab has the same bytes
// whenever it is read, so what is cached changes no result.
#pragma once

#include <cmath>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "batch.h"
#include "offload/readers.h"
#include "system/memory.h"

namespace tokenstep {

// How a backend lays out the rows of a matrix: in panels of 16.
struct PanelLayout {
  static constexpr int Rows = 16;

  size_t (*panelBytes)(const Weight& weight);
  // The last of `rows` rows also fills any of the panel's that are left over.
  void (*pack)(const Weight& weight, const uint8_t* bytes, int rows, std::byte* panel);

  size_t slabBytes(const Weight& weight) const { return ceilDiv(weight.slabRows(), Rows) * panelBytes(weight); }
};

// The operations of a layer that choose its experts, and the first that needs them.
struct Router {
  const Matmul* scores;
  const Route* route;
  const Matmul* firstReader;
};

class ExpertCache {
 public:
  ExpertCache(const Plan& plan, PanelLayout layout, Readers& readers);

  // The weights of a matmul that are on disk.
  std::span<const WeightId> weightsOf(const Matmul& op) const;
  // The same, for each matmul that has any.
  const std::map<const Matmul*, std::vector<WeightId>>& matmuls() const { return weights_; }

  // Whether a matmul is the first to need a router's choices, and so must call `hold`.
  bool beginsLayer(const Matmul& op) const { return layers_.contains(&op); }

  // Starts to read what the layer's matmuls lack of the slabs that some row chose, and keeps those until the next call.
  void hold(const Matmul& op, std::span<const int> rowsOfSlab, WeightReads& counts);

  // The router of the next layer whose experts are on disk, if it has the buffers of this one. Otherwise null.
  const Router* routerAfter(const Route& op) const;

  // Gives the slabs that a later layer is likely to choose, best first. The next `hold` reads some after its own.
  void expect(const Matmul& op, std::vector<int> slabs) { expected_ = {&op, std::move(slabs)}; }

  // For a slab that is held.
  bool isReady(const Matmul& op, int slab) const;
  void await(const Matmul& op, int slab, WeightReads& counts) const;
  std::byte* slab(WeightId weight, int slab) const { return slabs_[weight][slab].memory.data(); }

 private:
  struct Slab {
    Memory memory;                             // empty unless it is cached
    std::shared_ptr<const Readers::Job> read;  // until it has been held and released
    // The logarithm of a count of its uses, in which each counts for more than the earlier ones. It outlasts `memory`.
    double worth = -INFINITY;
  };

  struct Guess {
    const Matmul* layer = nullptr;
    std::vector<int> slabs;
  };

  void findLayers(const Entry& entry);
  void forEachMatrix(const Matmul& layer, std::span<const int> slabs, const auto& visit);
  void startRead(const Weight& weight, int index, Slab& slab, WeightReads& counts);
  void judgeGuess(const Matmul& layer, std::span<const int> rowsOfSlab);
  void readAhead(WeightReads& counts);
  void release();
  Memory makeRoom(size_t bytes);
  void readSlab(const Weight& weight, int slab, std::byte* to) const;

  const Plan& plan_;
  const PanelLayout layout_;
  Readers& readers_;
  std::map<const Matmul*, std::vector<WeightId>> weights_;
  std::map<const Matmul*, std::vector<const Matmul*>> layers_;  // by their first
  std::map<const Route*, Router> routersAfter_;
  std::vector<std::vector<Slab>> slabs_;  // [weight][slab]
  std::vector<Slab*> held_, readAhead_;
  std::set<std::pair<double, Slab*>> idle_;  // the others that are cached, by their worth
  size_t bytes_ = 0;
  uint64_t holds_ = 0;
  Guess expected_, guessed_;  // the second is the part of the first that the cache lacked
  double accuracy_ = 0;       // the share of recent guesses that were then chosen
};

}  // namespace tokenstep
