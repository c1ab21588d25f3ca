#pragma once

#include "system/device_memory.h"
#include "system/stream.h"
#include "variant.h"

namespace tokenstep::cuda {

// Both matrices are float16 and transposed, so that neighbouring threads read neighbouring elements:
//
//   | down: [input][rank] | up: [rank][output] |
struct LowRank {
  DeviceMemory halves;
  int rank;
  float scale;
};

using Variant = VariantOf<LowRank, DeviceMemory>;

// Waits until the changes are on the device.
void addChanges(Variant& variant, const VariantChanges& changes, Stream& stream);

}  // namespace tokenstep::cuda
