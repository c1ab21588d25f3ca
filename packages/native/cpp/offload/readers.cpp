#include "offload/readers.h"

#include <algorithm>
#include <atomic>

namespace tokenstep {

Readers::~Readers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<const Readers::Job> Readers::submit(std::function<void()> work) {
  while (threads_.size() < Threads) threads_.emplace_back([this] { serve(); });
  const auto job = std::make_shared<Job>(Job{std::move(work)});
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(job);
  }
  wake_.notify_one();
  return job;
}

bool Readers::isDone(const Job& job) {
  const std::lock_guard lock(mutex_);
  return job.isDone;
}

std::exception_ptr Readers::wait(const Job& job) {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return job.isDone; });
  return job.failure;
}

void Readers::forEach(int tasks, const std::function<void(int task)>& body) {
  std::atomic<int> next = 0;
  std::vector<std::shared_ptr<const Job>> jobs;
  jobs.reserve(Threads);
  std::exception_ptr failure;
  // Whatever fails, no job may outlive this call.
  try {
    for (int thread = 0; thread < std::min(tasks, Threads); thread++) {
      jobs.push_back(submit([&] {
        for (int task; (task = next++) < tasks;) body(task);
      }));
    }
  } catch (...) {
    failure = std::current_exception();
  }
  for (const auto& job : jobs) {
    if (const std::exception_ptr thrown = wait(*job)) failure = thrown;
  }
  if (failure) std::rethrow_exception(failure);
}

void Readers::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    try {
      job->work();
    } catch (...) {
      job->failure = std::current_exception();
    }
    lock.lock();
    job->isDone = true;
    finished_.notify_all();
  }
}

}  // namespace tokenstep
