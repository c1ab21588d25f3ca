#pragma once

#include <napi.h>

#include <chrono>
#include <functional>
#include <memory>

namespace tokenstep {

// A thread of our own that does jobs in the order given, so that computation touches neither the event loop nor
// libuv's pool. It keeps the process alive only while it has jobs. Used from the JavaScript thread.
class Worker {
 public:
  // After a job, the thread watches for the next for `spinTime` before it sleeps, since waking it is slow.
  Worker(Napi::Env env, std::chrono::microseconds spinTime);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // Runs `work` on the thread, and then resolves to `result(env)` or rejects with what `work` threw. Both functions
  // are destroyed on the JavaScript thread.
  Napi::Promise submit(Napi::Env env, std::function<void()> work, std::function<Napi::Value(Napi::Env)> result = {});

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace tokenstep
