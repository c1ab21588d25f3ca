// Errors, and one imaginary GPU. These variables shape it:
//
//   EMULATOR_SEED           the order of blocks and threads
//   EMULATOR_DRIVER         the driver's version, or 0 for none
//   EMULATOR_DEVICES        how many GPUs it sees
//   EMULATOR_CAPABILITY     such as 75 or 90
//   EMULATOR_MEMORY         in bytes
//   EMULATOR_ALLOCATIONS    how many may be live at once, pinned ones included
//   EMULATOR_FAULTY_TENSOR  1 makes the tensor cores give wrong sums
#include <cstdlib>
#include <utility>

#include "emulator.h"

namespace emulator {
namespace {

std::recursive_mutex lock;
std::string firstFault;
thread_local cudaError_t lastError = cudaSuccess;

constexpr int Multiprocessors = 3, MemoryKilohertz = 1'000'000;

cudaError_t checkDevice(int device) { return device < setting("DEVICES", 1) ? cudaSuccess : cudaErrorInvalidDevice; }

}  // namespace

long setting(const char* name, long fallback) {
  const char* value = std::getenv((std::string("EMULATOR_") + name).c_str());
  return value && *value ? std::atol(value) : fallback;
}

int mostSharedBytes() { return (setting("CAPABILITY", 90) >= 90 ? 227 : 64) << 10; }

bool hasFaulted() { return !firstFault.empty(); }

void fault(const std::string& what) {
  if (const std::lock_guard guard(lock); !hasFaulted()) firstFault = what;
  if (isOnFiber(__builtin_frame_address(0))) abandonLaunch();
}

cudaError_t call(const std::function<cudaError_t()>& body) {
  const std::lock_guard guard(lock);
  cudaError_t status = setting("DRIVER", CUDART_VERSION) < CUDART_VERSION ? cudaErrorInsufficientDriver
                       : setting("DEVICES", 1) == 0                       ? cudaErrorNoDevice
                                                                          : body();
  if (hasFaulted()) status = cudaErrorLaunchFailure;
  return status == cudaSuccess ? status : lastError = status;
}

cudaError_t describeKernels(cudaFuncAttributes* attributes) {
  attributes->ptxVersion = int(setting("CAPABILITY", 90));
  return call([&] { return attributes->ptxVersion < 75 ? cudaErrorNoKernelImageForDevice : cudaSuccess; });
}

}  // namespace emulator

using namespace emulator;

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorLaunchFailure:
      return firstFault.c_str();
    case cudaErrorInvalidConfiguration:
      return "a launch is outside the limits";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
      return "a call is not allowed during capture";
    case cudaErrorNotReady:
      return "an event has not been reached";
    default:
      return "an argument is invalid";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = int(setting("DRIVER", CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = int(setting("DEVICES", 1));
  return call([] { return cudaSuccess; });
}

cudaError_t cudaSetDevice(int device) {
  return call([&] { return checkDevice(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const int capability = int(setting("CAPABILITY", 90));
  *properties = {
      "Emulated GPU", size_t(setting("MEMORY", 2L << 30)), capability / 10, capability % 10, Multiprocessors, 64};
  return call([&] { return checkDevice(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  *value = attribute == cudaDevAttrMultiProcessorCount            ? Multiprocessors
           : attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin ? mostSharedBytes()
                                                                  : MemoryKilohertz;
  return call([&] { return checkDevice(device); });
}
