#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tokenstep::cuda {

struct DeviceFacts {
  std::string name;
  int major, minor, multiprocessors;
  size_t memoryBytes;
  double bytesPerSecond;  // the peak that the memory's clock and bus allow
};

// Throws BACKEND_UNAVAILABLE if there is no driver or no device. It opens none of them.
std::vector<DeviceFacts> listDevices();

// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
int driverVersion();

}  // namespace tokenstep::cuda
