#pragma once

#include "device.h"

namespace tokenstep::cuda {

// Touches the GPU only once a plan is compiled, which is on the worker thread.
std::unique_ptr<Device> openDevice(int index);

}  // namespace tokenstep::cuda
