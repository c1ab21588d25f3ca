// Every kernel on NEON with the dot-product instructions.
#include "isa/neon.h"

#include "kernels/all.h"

namespace tokenstep::cpu {

constinit const Kernels NeonKernels = makeKernels<Neon>();

}  // namespace tokenstep::cpu
