#pragma once

#include <cstdint>
#include <vector>

#include "kernels.h"

#if defined(TOKENSTEP_X86)
#include <cpuid.h>
#elif defined(TOKENSTEP_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(TOKENSTEP_ARM)
#include <sys/auxv.h>
#endif

namespace tokenstep::cpu {

struct Isa {
  const char* name;
  const Kernels* kernels;
};

#if defined(TOKENSTEP_X86)
struct X86Features {
  bool avx2 = false, avx512 = false;
};

// Not __builtin_cpu_supports, whose runtime library Clang does not link on every system.
inline X86Features x86Features() {
  const auto all = [](uint32_t word, uint32_t bits) { return (word & bits) == bits; };
  uint32_t a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return {};
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return {};
  // The registers that the operating system saves: 0x06 is XMM and YMM, and 0xe0 the masks and ZMM.
  uint32_t saved;
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  const bool avx2 = all(saved, 0x06) && all(b, bit_AVX2);
  return {avx2, avx2 && all(saved, 0xe0) && all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
                    all(c, bit_AVX512VNNI)};
}
#elif defined(TOKENSTEP_ARM)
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
  const X86Features features = x86Features();
  if (features.avx2) isas.push_back({"avx2", &Avx2Kernels});
  if (features.avx512) isas.push_back({"avx512", &Avx512Kernels});
#elif defined(TOKENSTEP_ARM)
  if (hasDotProduct()) isas.push_back({"neon", &NeonKernels});
#endif
  return isas;
}

}  // namespace tokenstep::cpu
