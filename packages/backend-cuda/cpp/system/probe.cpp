#include "system/probe.h"

#include "system/status.h"

namespace tokenstep::cuda {

std::vector<DeviceFacts> listDevices() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  if (count == 0) check(cudaErrorNoDevice);
  std::vector<DeviceFacts> devices;
  for (int index = 0; index < count; index++) {
    cudaDeviceProp device;
    int kilohertz;
    check(cudaGetDeviceProperties(&device, index));
    check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, index));
    const double bytesPerSecond = 2e3 * kilohertz * device.memoryBusWidth / 8;  // two transfers in each cycle
    devices.push_back(
        {device.name, device.major, device.minor, device.multiProcessorCount, device.totalGlobalMem, bytesPerSecond});
  }
  return devices;
}

int driverVersion() {
  int version = 0;
  check(cudaDriverGetVersion(&version));
  return version;
}

}  // namespace tokenstep::cuda
