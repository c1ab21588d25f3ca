// Streams, events and graphs. Nothing runs until the host waits, so a host that reads a result early, or reuses its
// staging memory early, gets the wrong bytes every time.
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "emulator.h"

using Tasks = std::vector<std::function<void()>>;
using Time = std::optional<std::chrono::steady_clock::time_point>;

struct EmulatedStream {
  Tasks queued;
  std::optional<Tasks> captured;
  bool isSpoiled = false, followsKernel = false;
};
struct EmulatedEvent {
  std::shared_ptr<Time> reached = std::make_shared<Time>();
  EmulatedStream* stream = nullptr;
};
struct EmulatedGraph {
  Tasks tasks;
};
struct EmulatedGraphExec {
  Tasks tasks;
};

namespace emulator {
namespace {

std::set<EmulatedStream*> streams;
std::map<const void*, size_t> allowedSharedBytes;
thread_local EmulatedStream* capturing = nullptr;

cudaError_t enqueue(cudaStream_t stream, std::function<void()> task) {
  (stream->captured ? *stream->captured : stream->queued).push_back(std::move(task));
  stream->followsKernel = false;
  return stream->isSpoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

// With `reached`, only as far as that event.
void drain(EmulatedStream& stream, const Time* reached = nullptr) {
  Tasks tasks = std::exchange(stream.queued, {});
  auto next = tasks.begin();
  while (next != tasks.end() && !hasFaulted() && !(reached && *reached)) (*next++)();
  if (!hasFaulted()) stream.queued.assign(next, tasks.end());
}

template <class T>
cudaError_t create(T** handle, T value = {}) {
  return call([&] { return *handle = new T(std::move(value)), cudaSuccess; });
}

template <class T>
cudaError_t destroy(T* handle) {
  return call([&] { return delete handle, cudaSuccess; });
}

}  // namespace

bool spoilsCapture() { return capturing && (capturing->isSpoiled = true); }

void runQueuedWork() {
  for (EmulatedStream* stream : streams) drain(*stream);
}

cudaError_t allowSharedMemory(const void* function, int bytes) {
  return call([&] {
    return bytes > mostSharedBytes() ? cudaErrorInvalidValue : (allowedSharedBytes[function] = bytes, cudaSuccess);
  });
}

cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel) {
  return call([&] {
    const dim3 grid = config.gridDim, block = config.blockDim;
    const bool fits = grid.x - 1 < INT32_MAX && grid.y - 1 < 65535 && grid.z - 1 < 65535 && block.x - 1 < MostThreads &&
                      config.dynamicSmemBytes <= std::max<size_t>(48 << 10, allowedSharedBytes[kernel.function]);
    // Beyond the hardware's limits, the emulator has only whole warps in one dimension.
    if (!fits || block.x % 32 != 0 || block.y * block.z != 1) return cudaErrorInvalidConfiguration;
    const bool overlaps = config.numAttrs == 1 && config.attrs->val.programmaticStreamSerializationAllowed;
    if (overlaps && (!config.stream->followsKernel || setting("CAPABILITY", 90) < 90)) return cudaErrorInvalidValue;
    const cudaError_t status = enqueue(config.stream, [=] { runGrid(config, overlaps, kernel); });
    config.stream->followsKernel = true;
    return status;
  });
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return call([&] { return streams.insert(*stream = new EmulatedStream), cudaSuccess; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    drain(*stream);
    streams.erase(stream);
    return destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] { return spoilsCapture() ? cudaErrorStreamCaptureUnsupported : (drain(*stream), cudaSuccess); });
}

// A copy to or from memory that is not pinned would not be asynchronous, so it counts as a mistake.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    const bool fits = (kind == cudaMemcpyDeviceToHost ? isPinnedRange : isDeviceRange)(to, bytes) &&
                      (kind == cudaMemcpyHostToDevice ? isPinnedRange : isDeviceRange)(from, bytes);
    return fits ? enqueue(stream, [=] { copyBytes(to, from, bytes); }) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return call([&] {
    return isDeviceRange(to, bytes) ? enqueue(stream, [=] { fillBytes(to, byte, bytes); }) : cudaErrorInvalidValue;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return create(event); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    *event = {std::make_shared<Time>(), stream};
    return enqueue(stream, [reached = event->reached] { *reached = std::chrono::steady_clock::now(); });
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] {
    if (spoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    if (event->stream) drain(*event->stream, event->reached.get());
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  return call([&] {
    if (!*first->reached || !*second->reached) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(**second->reached - **first->reached).count();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return call([&] {
    if (spoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    stream->followsKernel = false;
    (capturing = stream)->captured.emplace();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call([&] {
    if (capturing != stream) return cudaErrorInvalidValue;
    capturing = nullptr;
    stream->followsKernel = false;
    Tasks tasks = *std::exchange(stream->captured, std::nullopt);
    return std::exchange(stream->isSpoiled, false) ? cudaErrorStreamCaptureInvalidated
                                                   : create(graph, {std::move(tasks)});
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  return create(executable, {graph->tasks});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    if (spoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    for (const auto& task : executable->tasks) enqueue(stream, task);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) {
  return call([] { return spoilsCapture() ? cudaErrorStreamCaptureUnsupported : cudaSuccess; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }
