#include "system/status.h"

#include <string>

#include "error.h"

namespace tokenstep::cuda {
namespace {

Error unavailable(const std::string& why) { return {"BACKEND_UNAVAILABLE", why + ", or use the CPU backend."}; }

Error driverError() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return unavailable("No NVIDIA driver was found: install one (in a container, pass the GPU in)");
  const auto name = [](int version) {
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  };
  return unavailable("The NVIDIA driver supports CUDA " + name(driver) + " and this backend needs " +
                     name(CUDART_VERSION) + ": update the driver");
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  const std::string cause = std::string(" (") + cudaGetErrorString(status) + ")";
  cudaGetLastError();
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      throw driverError();
    case cudaErrorNoDevice:
      throw unavailable("The NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      throw unavailable("This build has no kernels for the GPU: use one of compute capability 7.5 or later");
    case cudaErrorInitializationError:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
    case cudaErrorSystemNotReady:
    case cudaErrorDevicesUnavailable:
      throw unavailable("The GPU cannot be used" + cause + ": check nvidia-smi, restart after a driver update");
    case cudaErrorMemoryAllocation:
      throw Error("OUT_OF_MEMORY",
                  "The GPU is out of memory: dispose of some sequences or models, or set scheduler.cacheBytes.");
    default:
      throw Error("BACKEND_FAILED", "The GPU failed" + cause + ": if that happens again, restart the process.");
  }
}

}  // namespace tokenstep::cuda
