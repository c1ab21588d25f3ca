#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace tokenstep {

// Threads that wait for the disk, beside those that compute. They start with the first job.
class Readers {
 public:
  // A disk is fastest with several requests in hand.
  static constexpr int Threads = 8;

  struct Job {
    std::function<void()> work;
    bool isDone = false;
    std::exception_ptr failure = nullptr;
  };

  // Drops the jobs that have not begun, and waits for the others.
  ~Readers();

  // Jobs begin in the order in which they were given.
  std::shared_ptr<const Job> submit(std::function<void()> work);

  bool isDone(const Job& job);
  // Returns what the job threw, or null.
  std::exception_ptr wait(const Job& job);

  // Calls `body(task)` for each task below `tasks`, and then rethrows what one of them threw.
  void forEach(int tasks, const std::function<void(int task)>& body);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable wake_, finished_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tokenstep
