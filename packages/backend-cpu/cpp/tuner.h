// Finds the fastest way to run the products of one shape on this machine.
//
// Every way gives the same bits, so the products that are timed are those of real steps, and no work is wasted. A model
// has the same shapes in every layer, so a trial of all the ways is over in a few steps. It is held again now and then,
// in case it met a noisy moment or the machine's load has changed.
#pragma once

#include <vector>

namespace tokenstep::cpu {

struct Way {
  int tiling, threads;

  bool operator==(const Way&) const = default;
};

class Tuner {
 public:
  // It starts from tiling 0 on `mostThreads`.
  Tuner(int tilings, int fewestThreads, int mostThreads);

  // The way to run the next product.
  Way next() const { return contenders_.empty() ? best_ : contenders_[current()].way; }

  // What that product cost, in any unit.
  void record(double cost);

 private:
  struct Contender {
    Way way;
    std::vector<double> costs;  // sorted

    double median() const { return costs[costs.size() / 2]; }
  };

  // The order changes with the round, so that no way always meets the same layers.
  int current() const { return (turn_ + round_) % int(contenders_.size()); }

  void beginTrial();
  void endRound();

  int tilings_, fewestThreads_, mostThreads_;
  Way best_;
  std::vector<Contender> contenders_;  // empty between trials
  int turn_ = 0, round_ = 0;
  int untilTrial_;
};

}  // namespace tokenstep::cpu
