#include "system/stream.h"

namespace tokenstep::cuda {

Event makeEvent() {
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync));
  return Event(event);
}

void sleepUntil(const Event& event) { check(cudaEventSynchronize(event.get())); }

double millisecondsBetween(const Event& first, const Event& second) {
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, first.get(), second.get()));
  return milliseconds;
}

Limits Limits::ofDevice(int index) {
  int multiprocessors, sharedBytes;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, index));
  check(cudaDeviceGetAttribute(&sharedBytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, index));
  return {multiprocessors, size_t(sharedBytes)};
}

Stream::Stream(bool kernelsOverlap, const Limits& limits)
    : kernelsOverlap_(kernelsOverlap), mostSharedBytes_(limits.sharedBytes) {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
}

cudaStream_t Stream::unchained() {
  separate();
  return stream_.get();
}

void Stream::copy(void* to, const void* from, size_t bytes, cudaMemcpyKind direction) {
  check(cudaMemcpyAsync(to, from, bytes, direction, unchained()));
}

void Stream::fill(void* to, int byte, size_t bytes) { check(cudaMemsetAsync(to, byte, bytes, unchained())); }

void Stream::record(const Event& event) { check(cudaEventRecord(event.get(), unchained())); }

Graph Stream::capture(const std::function<void()>& enqueue) {
  // Thread-local, so that other threads of the process stay free to allocate.
  check(cudaStreamBeginCapture(unchained(), cudaStreamCaptureModeThreadLocal));
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(unchained(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  if (failure) std::rethrow_exception(failure);
  check(ended);
  cudaGraphExec_t graph;
  check(cudaGraphInstantiate(&graph, captured, 0));
  return Graph(graph);
}

void Stream::launch(const Graph& graph) { check(cudaGraphLaunch(graph.get(), unchained())); }

void Stream::upload(const Graph& graph) { check(cudaGraphUpload(graph.get(), unchained())); }

void Stream::wait() { check(cudaStreamSynchronize(unchained())); }

void Stream::abandon() noexcept { cudaStreamSynchronize(unchained()); }

}  // namespace tokenstep::cuda
