#pragma once

#include <vector>

#include "kernels.h"

namespace tokenstep::cpu {

struct Isa {
  const char* name;
  const Kernels* kernels;
};

// The builds that this processor can run, slowest first.
inline std::vector<Isa> supportedIsas() {
  std::vector<Isa> isas{{"scalar", &ScalarKernels}};
#ifdef TOKENSTEP_X86
  // Every processor with AVX2 and FMA has F16C. These checks include the operating system's support.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back({"avx2", &Avx2Kernels});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back({"avx512", &Avx512Kernels});
  }
#endif
  return isas;
}

}  // namespace tokenstep::cpu
