#include "system/thread_pool.h"

#include <chrono>
#include <string>
#include <system_error>
#include <utility>

#include "error.h"

namespace tokenstep {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to bridge the trip to JavaScript between two steps, sampling included.
constexpr auto SpinTime = std::chrono::milliseconds(1);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns whether `ready()` held before the deadline. It soon yields, in case the awaited thread needs this core.
bool spinUntil(const auto& ready, Clock::time_point deadline) {
  do {
    for (int spin = 0; spin < 256; spin++) {
      if (ready()) return true;
      relax();
    }
    std::this_thread::yield();
  } while (Clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  helpers_.reserve(threads);
  try {
    for (int thread = 1; thread < threads; thread++) helpers_.emplace_back(&ThreadPool::help, this, thread);
  } catch (const std::exception& error) {
    stop();
    throw Error("BACKEND_UNAVAILABLE",
                "Could not start " + std::to_string(threads) + " threads (" + error.what() + "): ask for fewer.");
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
    loops_++;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int tasks, int sharers, const void* context, Call call) {
  context_ = context;
  call_ = call;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const auto start = [&](int thread) { return ceilDiv<uint64_t>(uint64_t(tasks) * thread, sharers); };
  sharers_.store(sharers, std::memory_order_relaxed);
  for (int thread = 0; thread < sharers; thread++) {
    shares_[thread].range.store(start(thread + 1) << 32 | start(thread), std::memory_order_release);
  }
  loops_++;
  if (sleepers_ > 0) {
    // A helper that has counted itself as asleep holds the lock until it really is.
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }
  takeTasks(0);
  spinUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, Clock::time_point::max());
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::takeTasks(int thread) {
  const auto hasTask = [](uint64_t range) { return uint32_t(range) < range >> 32; };
  // A late helper may see the number of another loop, which costs only its help: the caller visits every share.
  const int sharers = sharers_.load(std::memory_order_relaxed);
  for (int distance = 0; thread < sharers && distance < sharers; distance++) {
    std::atomic<uint64_t>& share = shares_[(thread + distance) % sharers].range;
    int done = 0;
    while (hasTask(share.load(std::memory_order_relaxed))) {
      const uint64_t range = share.fetch_add(1, std::memory_order_acquire);
      if (!hasTask(range)) break;
      try {
        call_(context_, int(uint32_t(range)));
      } catch (...) {
        std::lock_guard lock(mutex_);
        failure_ = std::current_exception();
      }
      done++;
    }
    if (done > 0 && unfinished_.fetch_sub(done, std::memory_order_release) == done) return;
  }
}

void ThreadPool::help(int thread) {
  for (uint64_t seen = 0;;) {
    const auto hasNews = [&] { return loops_ != seen; };
    if (!spinUntil(hasNews, Clock::now() + SpinTime)) {
      std::unique_lock lock(mutex_);
      sleepers_++;
      wake_.wait(lock, hasNews);
      sleepers_--;
    }
    seen = loops_;
    if (stopping_) return;
    takeTasks(thread);
  }
}

}  // namespace tokenstep
