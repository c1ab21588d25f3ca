// What the processor has, and the operating system lets this process use.
#pragma once

#include <cstdint>

#if defined(TOKENSTEP_X86)
#include <cpuid.h>
#endif
#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tokenstep::cpu {

#if defined(TOKENSTEP_X86)
struct Features {
  bool avx2 = false, avxVnni = false, avx512 = false, avx512Vnni = false;
};

// Not __builtin_cpu_supports, whose runtime library Clang does not link on every system.
inline Features findFeatures() {
  constexpr uint32_t AvxVnni = 1 << 4;
  // The registers that the operating system saves.
  constexpr uint32_t SavesYmm = 0x06, SavesZmm = 0xe0;
  const auto all = [](uint32_t word, uint32_t bits) { return (word & bits) == bits; };
  uint32_t a, b, c, d, saved;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return {};
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return {};

  Features has;
  has.avx2 = all(saved, SavesYmm) && all(b, bit_AVX2);
  has.avx512 = has.avx2 && all(saved, SavesZmm) && all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  has.avx512Vnni = has.avx512 && all(c, bit_AVX512VNNI);
  const bool hasSecondPart = a >= 1;
  has.avxVnni = has.avx2 && hasSecondPart && __get_cpuid_count(7, 1, &a, &b, &c, &d) && all(a, AvxVnni);
  return has;
}
#elif defined(TOKENSTEP_ARM)
struct Features {
  bool dotProduct, i8mm;
};

inline Features findFeatures() {
#ifdef __APPLE__
  const auto has = [](const char* name, bool ifUnknown) {
    int value = 0;
    size_t size = sizeof(value);
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value != 0 : ifUnknown;
  };
  // Every Mac has the dot products, but macOS 11 does not know the name.
  return {has("hw.optional.arm.FEAT_DotProd", true), has("hw.optional.arm.FEAT_I8MM", false)};
#else
  constexpr unsigned long I8mm = 1 << 13;  // HWCAP2_I8MM, which older headers lack
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & I8mm) != 0};
#endif
}
#endif

}  // namespace tokenstep::cpu
