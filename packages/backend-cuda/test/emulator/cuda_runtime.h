// The part of CUDA's language and runtime that the backend uses, with the same names and signatures.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define CUDART_VERSION 12080

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInitializationError,
  cudaErrorInvalidConfiguration,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorCallRequiresNewerDriver,
  cudaErrorDevicesUnavailable,
  cudaErrorInvalidDeviceFunction,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion,
  cudaErrorNotReady,
  cudaErrorLaunchFailure,
  cudaErrorSystemNotReady,
  cudaErrorSystemDriverMismatch,
  cudaErrorCompatNotSupportedOnDevice,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorStreamCaptureInvalidated,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr {
  cudaDevAttrMemoryClockRate,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum cudaLaunchAttributeID { cudaLaunchAttributeIgnore, cudaLaunchAttributeProgrammaticStreamSerialization };
constexpr unsigned cudaStreamNonBlocking = 1;

using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;
using cudaGraph_t = struct EmulatedGraph*;
using cudaGraphExec_t = struct EmulatedGraphExec*;

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major, minor, multiProcessorCount, memoryBusWidth;
};

struct cudaFuncAttributes {
  int ptxVersion;
};

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMallocHost(void** memory, size_t bytes);
cudaError_t cudaFreeHost(void* memory);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream);
constexpr unsigned cudaEventBlockingSync = 1;
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

namespace emulator {

// A kernel with its arguments.
struct Kernel {
  void (*run)(const void* launch);
  std::shared_ptr<const void> launch;
  const void* function;
};

cudaError_t launch(const cudaLaunchConfig_t& config, Kernel kernel);
cudaError_t allowSharedMemory(const void* function, int bytes);
cudaError_t describeKernels(cudaFuncAttributes* attributes);

// They are constant within a thread, which the compiler may rely on.
__attribute__((const)) dim3 threadIndex();
__attribute__((const)) dim3 blockIndex();
__attribute__((const)) dim3 blockSize();
__attribute__((const)) dim3 gridSize();

void waitForBlock();
// Every thread of a warp offers a value, and gets that of `lane`.
uint64_t shuffle(unsigned mask, uint64_t value, int lane);
int addAtomically(int* address, int value);

template <class Arguments>
struct Launch {
  void (*kernel)(Arguments);
  Arguments arguments;

  __attribute__((no_sanitize("thread"))) static void run(const void* self) {
    static_cast<const Launch*>(self)->kernel(static_cast<const Launch*>(self)->arguments);
  }
};

}  // namespace emulator

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
  static_assert(sizeof(Arguments) <= 4096, "More than a launch may pass");
  using Launch = emulator::Launch<Arguments>;
  return emulator::launch(*config, {Launch::run, std::make_shared<Launch>(Launch{kernel, arguments}),
                                    reinterpret_cast<const void*>(kernel)});
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel*) {
  return emulator::describeKernels(attributes);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return emulator::allowSharedMemory(reinterpret_cast<const void*>(kernel), bytes);
}

#ifndef EMULATOR_ITSELF
#define threadIdx emulator::threadIndex()
#define blockIdx emulator::blockIndex()
#define blockDim emulator::blockSize()
#define gridDim emulator::gridSize()

inline void __syncthreads() { emulator::waitForBlock(); }
inline void __syncwarp() { emulator::shuffle(0xffffffff, 0, 0); }
inline int atomicAdd(int* address, int value) { return emulator::addAtomically(address, value); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::bit_cast<T>(Bits(emulator::shuffle(mask, std::bit_cast<Bits>(value), lane)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flippedBits) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ flippedBits);
}
#endif
