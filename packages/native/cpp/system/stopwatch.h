#pragma once

#include <chrono>

namespace tokenstep {

// Adds the time for which it exists to a count of milliseconds.
class Stopwatch {
 public:
  explicit Stopwatch(double& milliseconds) : milliseconds_(milliseconds) {}
  ~Stopwatch() { milliseconds_ += std::chrono::duration<double, std::milli>(Clock::now() - began_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double& milliseconds_;
  const Clock::time_point began_ = Clock::now();
};

}  // namespace tokenstep
