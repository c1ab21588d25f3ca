// Shows that the emulator catches what it claims to. `planted-faults <name>` makes one mistake, and prints the error.
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>

#include "hardware.h"

using namespace tokenstep::cuda;

namespace {

constexpr int Threads = 64;
using Kernel = void (*)(int*);

cudaStream_t stream;
int *device, *pinned, ordinary[Threads];

cudaError_t launch(Kernel kernel, int* values = device, dim3 blocks = 1, bool overlaps = false,
                   size_t shared = Threads * 4) {
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization, {1}};
  const cudaLaunchConfig_t config{blocks, Threads, shared, stream, &overlap, overlaps};
  return cudaLaunchKernelEx(&config, kernel, values);
}

void fill(int* values) { values[threadIdx.x] = 1; }

template <bool HasBarrier>
void reverse(int* values) {
  sharedMemory<int>()[threadIdx.x] = threadIdx.x;
  if (HasBarrier) __syncthreads();
  values[threadIdx.x] = sharedMemory<int>()[Threads - 1 - threadIdx.x];
}

void duringCapture(const std::function<void()>& body) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  body();
  cudaStreamEndCapture(stream, &graph);
}

const std::map<std::string, std::function<void()>> Cases = {
    {"none", [] { launch(reverse<true>); }},
    {"missing barrier", [] { launch(reverse<false>); }},
    {"divergent barrier", [] { launch([](int*) { threadIdx.x < 40 ? __syncthreads() : void(); }); }},
    {"divergent shuffle", [] { launch([](int*) { threadIdx.x < 40 && __shfl_sync(~0u, 1, 0); }); }},
    {"too many blocks", [] { launch(fill, device, dim3(1, 65536)); }},
    {"no blocks", [] { launch(fill, device, 0); }},
    {"too much shared memory", [] { launch(fill, device, 1, false, 50 << 10); }},
    {"past the end", [] { launch(fill, device + 1); }},
    {"past shared memory", [] { launch(reverse<true>, device, 1, false, 16); }},
    {"misaligned",
     [] { launch(fill), launch([](int* at) { *at = loadOnce(reinterpret_cast<uint4*>(at + 2), true).x; }); }},
    {"uninitialised", [] { launch([](int* values) { values[threadIdx.x]++; }); }},
    {"uninitialised copy", [] { cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost, stream); }},
    {"unpinned copy", [] { cudaMemcpyAsync(device, ordinary, 4, cudaMemcpyHostToDevice, stream); }},
    {"host pointer", [] { launch(fill, pinned); }},
    {"host store", [] { *device = 1; }},
    {"host memcpy", [] { std::memcpy(ordinary, device, 4 + ordinary[0]); }},
    {"use after free", [] { cudaFree(device), launch(fill); }},
    {"race of blocks", [] { launch(fill), launch([](int* values) { values[threadIdx.x]++; }, device, 2); }},
    {"early write", [] { launch(fill), launch(fill, device, 1, true); }},
    {"early read", [] { launch(fill), launch([](int* values) { *sharedMemory<int>() = *values; }, device, 1, true); }},
    {"no wait", [] { launch(fill), launch([](int*) {}, device, 1, true); }},
    {"wait in capture", [] { duringCapture([] { cudaStreamSynchronize(stream); }); }},
    {"allocation in capture", [] { duringCapture([] { cudaMalloc(reinterpret_cast<void**>(&device), 4); }); }},
};

}  // namespace

int main(int, char** arguments) {
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(reinterpret_cast<void**>(&device), sizeof ordinary);
  cudaMallocHost(reinterpret_cast<void**>(&pinned), sizeof ordinary);
  Cases.at(arguments[1])();
  cudaStreamSynchronize(stream);
  const cudaError_t status = cudaGetLastError();
  std::puts(status == cudaSuccess ? "no error" : cudaGetErrorString(status));
}
