#pragma once

#include <functional>
#include <set>

#include "system/status.h"

namespace tokenstep::cuda {

struct LaunchShape {
  dim3 blocks;
  int threads;
  size_t sharedBytes = 0;
};

// What a block may have without asking, on every GPU.
constexpr size_t MaxSharedBytes = 48 << 10;

struct Limits {
  int multiprocessors;
  size_t sharedBytes;  // for a block that asks

  static Limits ofDevice(int index);
};

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Event makeEvent();
void sleepUntil(const Event& event);
double millisecondsBetween(const Event& first, const Event& second);

// The one stream of a device. Everything is queued, and nothing is known to be done until `wait`.
class Stream {
 public:
  // `kernelsOverlap` says whether the kernels were built with awaitEarlierKernels.
  Stream(bool kernelsOverlap, const Limits& limits);

  template <class Arguments>
  void launch(void (*kernel)(Arguments), LaunchShape shape, const std::type_identity_t<Arguments>& arguments) {
    if (shape.sharedBytes > MaxSharedBytes && haveAsked_.insert(reinterpret_cast<const void*>(kernel)).second)
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(mostSharedBytes_)));
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{shape.blocks, dim3(shape.threads),     shape.sharedBytes, stream_.get(),
                                    &overlap,     unsigned(followsKernel_)};
    check(cudaLaunchKernelEx(&config, kernel, arguments));
    followsKernel_ = kernelsOverlap_;
  }

  // The next kernel starts only when all before it have ended.
  void separate() { followsKernel_ = false; }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind direction);
  void fill(void* to, int byte, size_t bytes);
  void record(const Event& event);

  // The launches that `enqueue` makes, as a graph. They do not run.
  Graph capture(const std::function<void()>& enqueue);
  void launch(const Graph& graph);
  // Does beforehand what would slow down its first launch.
  void upload(const Graph& graph);

  // It keeps a processor busy, and so returns sooner than `sleepUntil`.
  void wait();
  // After a failure, so that nothing queued still uses memory that is about to be freed or reused.
  void abandon() noexcept;

 private:
  cudaStream_t unchained();

  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  bool kernelsOverlap_, followsKernel_ = false;
  size_t mostSharedBytes_;
  std::set<const void*> haveAsked_;  // the kernels that may have that many
};

}  // namespace tokenstep::cuda
