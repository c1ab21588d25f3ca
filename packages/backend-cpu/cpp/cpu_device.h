#pragma once

#include "device.h"
#include "kernels.h"

namespace tokenstep::cpu {

std::unique_ptr<Device> openDevice(const Kernels& kernels, int threads);

}  // namespace tokenstep::cpu
