#pragma once

#include <algorithm>
#include <atomic>
#include <climits>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "system/memory.h"

namespace tokenstep {

// Runs loops on the calling thread and on helpers that spin briefly between loops and then sleep.
//
// Each thread gets a run of neighbouring tasks, so that it streams through memory, and then takes what is left of the
// others' runs. A loop ends when its tasks are done, not when every thread has checked in, so a helper that the system
// has put aside delays nothing unless it is inside a task.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return int(shares_.size()); }

  // Calls `body(task)` for each task below `tasks`, and then rethrows what one of them threw. For one caller at a time.
  template <class Body>
  void forEach(int tasks, const Body& body, int mostThreads = INT_MAX) {
    if (const int sharers = std::min({tasks, threads(), mostThreads}); sharers > 1) {
      run(tasks, sharers, &body, [](const void* context, int task) { (*static_cast<const Body*>(context))(task); });
    } else {
      for (int task = 0; task < tasks; task++) body(task);
    }
  }

 private:
  using Call = void (*)(const void* context, int task);

  // The next task in the low half and the end in the high, so that one increment claims a task or finds none.
  struct alignas(CacheLine) Share {
    std::atomic<uint64_t> range;
  };

  void run(int tasks, int sharers, const void* context, Call call);
  void takeTasks(int thread);
  void help(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> helpers_;

  // Read only by a thread that holds a task, when the loop cannot have ended.
  const void* context_ = nullptr;
  Call call_ = nullptr;

  alignas(CacheLine) std::atomic<uint64_t> loops_ = 0;
  std::atomic<int> sharers_ = 0;  // the threads from this one on sit the loop out
  alignas(CacheLine) std::atomic<int> unfinished_ = 0;
  alignas(CacheLine) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
};

}  // namespace tokenstep
