// Finds the quickest of several ways to do the same work on the device.
#pragma once

#include <chrono>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "device_batch.h"
#include "system/device_memory.h"
#include "system/stream.h"

namespace tokenstep::cuda {

struct Contestant {
  std::string name;
  // Queues the work, or returns false if it cannot do it. `turn` chooses among pieces of work that take the same time.
  std::function<bool(int turn)> launch;
};

struct Course {
  std::string name;
  int rows;
  std::vector<Buffer> outputs;
  std::vector<Contestant> contestants;  // the first that can do the work defines the right results
};

class Races {
 public:
  explicit Races(Stream& stream);

  // With the variable TOKENSTEP_CUDA_TIMINGS, time is no object, and each contestant gets a line in that file.
  bool isThorough() const { return report_.is_open(); }

  // The quickest that gives the right bits, or nothing once the time for all races is used up.
  std::optional<size_t> winner(const Course& course);

 private:
  std::optional<double> milliseconds(const Contestant& contestant);
  double timeLaunches(const Contestant& contestant, int count);
  std::vector<uint32_t> results(const Course& course, const Contestant& contestant);

  Stream& stream_;
  std::chrono::steady_clock::time_point deadline_;
  std::ofstream report_;
  Staged digests_;
  Event start_ = makeEvent(), end_ = makeEvent();
  int turn_ = 0;
};

}  // namespace tokenstep::cuda
