#include "binding/worker.h"

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "binding/js_error.h"

namespace tokenstep {

// Lives until Node finalises `signal`: after the Worker is destroyed, or when the JavaScript thread ends.
struct Worker::Shared {
  struct Job {
    std::function<void()> work;
    std::function<Napi::Value(Napi::Env)> result;
    Napi::Promise::Deferred deferred;
    std::exception_ptr failure;
  };

  // On the JavaScript thread, once for each finished job.
  static void settle(Napi::Env env, Napi::Function, Shared* self, void*) {
    if (!env) return;  // Node is emptying the queue after the finaliser
    std::list<Job> taken;
    {
      std::lock_guard lock(self->mutex);
      taken.splice(taken.end(), self->finished, self->finished.begin());
    }
    const Job& job = taken.front();
    if (--self->unsettled == 0) self->signal.Unref(env);
    try {
      if (job.failure) std::rethrow_exception(job.failure);
      job.deferred.Resolve(job.result ? job.result(env) : env.Undefined());
    } catch (...) {
      job.deferred.Reject(toJsError(env, std::current_exception()).Value());
    }
  }

  void runJobs() {
    std::unique_lock lock(mutex);
    while (wake.wait(lock, [&] { return stopped || !waiting.empty(); }), !stopped) {
      Job& job = waiting.front();
      lock.unlock();
      try {
        job.work();
      } catch (...) {
        job.failure = std::current_exception();
      }
      lock.lock();
      finished.splice(finished.end(), waiting, waiting.begin());
      hasWork = !waiting.empty();
      lock.unlock();
      const bool isClosing = signal.NonBlockingCall() != napi_ok;
      if (isClosing) return;
      const auto deadline = std::chrono::steady_clock::now() + spinTime;
      while (!hasWork && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      lock.lock();
    }
  }

  // Waits for the job in hand, which may be writing to memory that JavaScript is about to free.
  void stop() {
    {
      std::lock_guard lock(mutex);
      stopped = true;
    }
    wake.notify_one();
    if (thread.joinable()) thread.join();
    waiting.clear();
    finished.clear();
  }

  Napi::TypedThreadSafeFunction<Shared, void, settle> signal;
  std::thread thread;
  std::mutex mutex;
  std::condition_variable wake;
  std::list<Job> waiting, finished;  // lists, so that the thread moves a job without allocating
  std::chrono::microseconds spinTime;
  std::atomic<bool> hasWork = false;
  int unsettled = 0;
  bool stopped = false;
};

Worker::Worker(Napi::Env env, std::chrono::microseconds spinTime) : shared_(std::make_shared<Shared>()) {
  shared_->spinTime = spinTime;
  shared_->signal = decltype(Shared::signal)::New(env, "tokenstep", 0, 1, shared_.get(),
                                                  [shared = shared_](Napi::Env, void*, Shared*) { shared->stop(); });
  shared_->signal.Unref(env);
  try {
    shared_->thread = std::thread(&Shared::runJobs, shared_.get());
  } catch (const std::exception& error) {
    shared_->signal.Release();
    throw Error("BACKEND_UNAVAILABLE", std::string("Could not start a thread (") + error.what() +
                                           "): raise the process's limits on threads and memory.");
  }
}

Worker::~Worker() {
  if (!shared_->stopped) shared_->signal.Release();
}

Napi::Promise Worker::submit(Napi::Env env, std::function<void()> work, std::function<Napi::Value(Napi::Env)> result) {
  const auto deferred = Napi::Promise::Deferred::New(env);
  {
    std::lock_guard lock(shared_->mutex);
    if (shared_->stopped) throw Error("DISPOSED", "The backend has stopped, because its thread is ending.");
    shared_->waiting.push_back({std::move(work), std::move(result), deferred, nullptr});
  }
  if (shared_->unsettled++ == 0) shared_->signal.Ref(env);
  shared_->hasWork = true;
  shared_->wake.notify_one();
  return deferred.Promise();
}

}  // namespace tokenstep
