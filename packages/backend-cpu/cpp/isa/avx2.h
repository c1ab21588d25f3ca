// The vector layer of scalar.cpp on AVX2, FMA and F16C. A vector is two registers.
#pragma once

#include "isa/x86.h"
#include "kernels/prefetch.h"
#include "recipe/half.h"

namespace tokenstep::cpu {
namespace {

TS_INLINE __m128i load128(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
TS_INLINE __m256i load256(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
TS_INLINE __m256 loadEight(const float* from) { return _mm256_loadu_ps(from); }
TS_INLINE __m256 loadEight(const Half* from) { return _mm256_cvtph_ps(load128(from)); }
TS_INLINE __m256 loadEight(const Bfloat* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load128(from)), 16));
}

struct Floats {
  __m256 low, high;

  Floats() = default;
  TS_INLINE Floats(__m256 low, __m256 high) : low(low), high(high) {}
  TS_INLINE explicit Floats(float value) : low(_mm256_set1_ps(value)), high(low) {}
  static TS_INLINE Floats load(const auto* from) { return {loadEight(from), loadEight(from + 8)}; }
};

struct Words {
  __m256i low, high;

  static TS_INLINE Words load(const uint32_t* from) { return {load256(from), load256(from + 8)}; }
  static TS_INLINE Words loadEach(const auto& wordOf) {
    return {loadEachOfEight(wordOf, 0), loadEachOfEight(wordOf, 8)};
  }
};

TS_INLINE void store(float* to, Floats a) {
  _mm256_storeu_ps(to, a.low);
  _mm256_storeu_ps(to + 8, a.high);
}
TS_INLINE void store(Half* to, Floats a) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm256_set_m128i(_mm256_cvtps_ph(a.high, 0), _mm256_cvtps_ph(a.low, 0)));
}

TS_INLINE Floats operator+(Floats a, Floats b) { return {_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)}; }
TS_INLINE Floats operator-(Floats a, Floats b) { return {_mm256_sub_ps(a.low, b.low), _mm256_sub_ps(a.high, b.high)}; }
TS_INLINE Floats operator*(Floats a, Floats b) { return {_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)}; }
TS_INLINE Floats operator/(Floats a, Floats b) { return {_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)}; }
TS_INLINE Floats max(Floats a, Floats b) { return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)}; }
TS_INLINE Floats min(Floats a, Floats b) { return {_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)}; }
TS_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}
TS_INLINE Floats zeroWhereLess(Floats a, Floats b, Floats value) {
  return {_mm256_andnot_ps(_mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ), value.low),
          _mm256_andnot_ps(_mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ), value.high)};
}
TS_INLINE bool allAtMost(Floats a, float bar) {
  const __m256 b = _mm256_set1_ps(bar);
  return _mm256_movemask_ps(_mm256_and_ps(_mm256_cmp_ps(a.low, b, _CMP_LE_OQ), _mm256_cmp_ps(a.high, b, _CMP_LE_OQ))) ==
         0xff;
}
TS_INLINE float sumLanes(Floats a) { return sumEight(_mm256_add_ps(a.low, a.high)); }
TS_INLINE float maxLanes(Floats a) { return maxEight(_mm256_max_ps(a.low, a.high)); }

TS_INLINE Words operator>>(Words a, int bits) {
  return {_mm256_srli_epi32(a.low, bits), _mm256_srli_epi32(a.high, bits)};
}
TS_INLINE Words operator>>(Words a, Words bits) {
  return {_mm256_srlv_epi32(a.low, bits.low), _mm256_srlv_epi32(a.high, bits.high)};
}
TS_INLINE Words operator<<(Words a, int bits) {
  return {_mm256_slli_epi32(a.low, bits), _mm256_slli_epi32(a.high, bits)};
}
TS_INLINE Words operator&(Words a, uint32_t mask) {
  const __m256i b = _mm256_set1_epi32(int(mask));
  return {_mm256_and_si256(a.low, b), _mm256_and_si256(a.high, b)};
}
TS_INLINE Words operator|(Words a, Words b) { return {_mm256_or_si256(a.low, b.low), _mm256_or_si256(a.high, b.high)}; }
TS_INLINE Words toBits(Floats a) { return {_mm256_castps_si256(a.low), _mm256_castps_si256(a.high)}; }
TS_INLINE Floats fromBits(Words a) { return {_mm256_castsi256_ps(a.low), _mm256_castsi256_ps(a.high)}; }
TS_INLINE Floats toFloats(Words a) { return {_mm256_cvtepi32_ps(a.low), _mm256_cvtepi32_ps(a.high)}; }
TS_INLINE Floats signedByte(Words a, int index) {
  const Words top = a << (24 - 8 * index);
  return toFloats({_mm256_srai_epi32(top.low, 24), _mm256_srai_epi32(top.high, 24)});
}
TS_INLINE Words gather(const uint32_t* table, Words indices) {
  const int* entries = reinterpret_cast<const int*>(table);
  return {_mm256_i32gather_epi32(entries, indices.low, 4), _mm256_i32gather_epi32(entries, indices.high, 4)};
}
TS_INLINE Words lookUp(Words indices, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  const __m256i table = _mm256_setr_epi32(a, b, c, d, a, b, c, d);
  return {_mm256_shuffle_epi8(table, indices.low), _mm256_shuffle_epi8(table, indices.high)};
}
TS_INLINE __m256i leadingDigits(__m256i a, uint32_t power) {
  const __m256i by = _mm256_set1_epi16(short(power << 8)), three = _mm256_set1_epi16(3);
  const __m256i even = _mm256_mullo_epi16(a, by), odd = _mm256_mullo_epi16(_mm256_srli_epi16(a, 8), by);
  return _mm256_or_si256(_mm256_mulhi_epu16(even, three), _mm256_slli_epi16(_mm256_mulhi_epu16(odd, three), 8));
}
TS_INLINE Words leadingDigits(Words a, uint32_t power) {
  return {leadingDigits(a.low, power), leadingDigits(a.high, power)};
}
TS_INLINE uint32_t maxLanes(Words a, Words b) {
  return maxEight(_mm256_max_epu32(_mm256_max_epu32(a.low, a.high), _mm256_max_epu32(b.low, b.high)));
}
TS_INLINE void storeLowBytes(int8_t* to, Words a) {
  a = a & 0xff;
  const __m256i shorts = _mm256_permute4x64_epi64(_mm256_packus_epi32(a.low, a.high), 0xd8);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
}

TS_INLINE Words eachLane(int32_t word) { return {_mm256_set1_epi32(word), _mm256_set1_epi32(word)}; }

// Stops the compiler from regrouping a chain of integer additions, which would spill a tile's sums.
TS_INLINE Words pinned(Words a) {
  asm("" : "+x"(a.low), "+x"(a.high));
  return a;
}

template <template <class> class Dot>
struct Avx2 {
  using F = Floats;
  using W = Words;
  template <class Format>
  using DotOf = Dot<Format>;
  static constexpr int FloatSums = 6, QuantizedRows = 4, QuantizedPanels = 1, UnrolledGroups = 4;
  template <class Format>
  static constexpr int UnpackFromRows = 32;
  using Prefetcher = PrefetchNear;
};

}  // namespace
}  // namespace tokenstep::cpu
