#pragma once

#include <vector>

#include "kernels.h"

#if defined(TOKENSTEP_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(TOKENSTEP_ARM)
#include <sys/auxv.h>
#endif

namespace tokenstep::cpu {

struct Isa {
  const char* name;
  const Kernels* kernels;
};

#ifdef TOKENSTEP_ARM
inline bool hasDotProduct() {
#ifdef __APPLE__
  int has = 0;
  size_t size = sizeof(has);
  // Every Mac has them, but macOS 11 does not know the name.
  return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, nullptr, 0) != 0 || has;
#else
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
}
#endif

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
#elif defined(TOKENSTEP_ARM)
  if (hasDotProduct()) isas.push_back({"neon", &NeonKernels});
#endif
  return isas;
}

}  // namespace tokenstep::cpu
