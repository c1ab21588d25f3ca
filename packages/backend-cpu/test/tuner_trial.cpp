// Runs a tuner on a made-up machine, for tuner.test.ts:
//
//   tuner_trial <best tiling> <best threads> <what each step away from those costs> <noise>
//
// After 1,000 products the machine changes, and tiling 0 on all 16 threads becomes the best. For the 1,000 products,
// and for the next 10,000, it prints the way that was used last, and the cost as a multiple of the least possible.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "tuner.h"

using tokenstep::cpu::Way;

int main(int, char** arguments) {
  const double penalty = std::atof(arguments[3]), noise = std::atof(arguments[4]);
  tokenstep::cpu::Tuner tuner(4, 1, 16);
  std::mt19937 random;
  const auto run = [&](Way best, int products) {
    double total = 0;
    Way way{};
    for (int product = 0; product < products; product++) {
      way = tuner.next();
      const double steps = (way.tiling != best.tiling) + std::abs(std::log2(double(way.threads) / best.threads));
      const double cost = 1 + penalty * steps;
      // Now and then the system takes a thread away.
      const double stall = random() % 20 == 0 ? 10 : 1;
      tuner.record(cost * stall * (1 + noise * (random() % 1000) / 1000));
      total += cost;
    }
    std::printf("%d %d %f\n", way.tiling, way.threads, total / products);
  };
  run({std::atoi(arguments[1]), std::atoi(arguments[2])}, 1000);
  run({0, 16}, 10000);
}
