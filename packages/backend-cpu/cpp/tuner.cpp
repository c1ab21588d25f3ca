#include "tuner.h"

#include <algorithm>

namespace tokenstep::cpu {
namespace {

// The products before the first trial, which touch memory for the first time, and those between trials.
constexpr int WarmUp = 2, RestAfterChange = 64, Rest = 4096;
constexpr int Rounds = 15;

// A way leaves a trial once its best cost is this many times the leader's median.
constexpr double Hopeless = 1.25;
// The way in use stays unless another costs less than this share of it.
constexpr double Margin = 0.97;

}  // namespace

Tuner::Tuner(int tilings, int fewestThreads, int mostThreads)
    : tilings_(tilings),
      fewestThreads_(fewestThreads),
      mostThreads_(mostThreads),
      best_{0, mostThreads},
      untilTrial_(WarmUp) {}

void Tuner::record(double cost) {
  if (contenders_.empty()) {
    if (--untilTrial_ == 0) beginTrial();
    return;
  }
  std::vector<double>& costs = contenders_[current()].costs;
  costs.insert(std::ranges::upper_bound(costs, cost), cost);
  if (++turn_ == int(contenders_.size())) endRound();
}

// The contenders are the best way so far, and those that differ from it in one respect.
void Tuner::beginTrial() {
  turn_ = round_ = 0;
  const auto enter = [&](Way way) {
    if (std::ranges::find(contenders_, way, &Contender::way) == contenders_.end()) contenders_.push_back({way, {}});
  };
  enter(best_);
  for (int tiling = 0; tiling < tilings_; tiling++) enter({tiling, best_.threads});
  for (int threads : {mostThreads_, best_.threads * 3 / 2, best_.threads * 3 / 4, best_.threads / 2})
    enter({best_.tiling, std::clamp(threads, fewestThreads_, mostThreads_)});
}

void Tuner::endRound() {
  turn_ = 0;
  round_++;
  const Contender& leader = *std::ranges::min_element(contenders_, {}, &Contender::median);
  const Way leading = leader.way;
  const double lowest = leader.median();
  if (round_ > 1) std::erase_if(contenders_, [&](const Contender& each) { return each.costs[0] > Hopeless * lowest; });
  if (round_ < Rounds && contenders_.size() > 1) return;

  const auto inUse = std::ranges::find(contenders_, best_, &Contender::way);
  const bool changes = inUse == contenders_.end() || lowest < Margin * inUse->median();
  if (changes) best_ = leading;
  untilTrial_ = changes ? RestAfterChange : Rest;
  contenders_.clear();
}

}  // namespace tokenstep::cpu
