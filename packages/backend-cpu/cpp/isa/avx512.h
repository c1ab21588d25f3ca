// The vector layer of scalar.cpp on AVX-512 F, BW, DQ and VL. A vector is one register.
#pragma once

#include "isa/x86.h"
#include "kernels/prefetch.h"
#include "recipe/half.h"

namespace tokenstep::cpu {
namespace {

TS_INLINE __m256i load256(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
TS_INLINE __m256 upperHalf(__m512 a) { return _mm512_extractf32x8_ps(a, 1); }

struct Floats {
  __m512 all;

  Floats() = default;
  TS_INLINE Floats(__m512 all) : all(all) {}
  TS_INLINE explicit Floats(float value) : all(_mm512_set1_ps(value)) {}
  static TS_INLINE Floats load(const float* from) { return _mm512_loadu_ps(from); }
  static TS_INLINE Floats load(const Half* from) { return _mm512_cvtph_ps(load256(from)); }
  static TS_INLINE Floats load(const Bfloat* from) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load256(from)), 16));
  }
};

struct Words {
  __m512i all;

  static TS_INLINE Words load(const uint32_t* from) { return {_mm512_loadu_si512(from)}; }
  static TS_INLINE Words loadEach(const auto& wordOf) {
    return {_mm512_inserti64x4(_mm512_castsi256_si512(loadEachOfEight(wordOf, 0)), loadEachOfEight(wordOf, 8), 1)};
  }
};

TS_INLINE void store(float* to, Floats a) { _mm512_storeu_ps(to, a.all); }
TS_INLINE void store(Half* to, Floats a) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(a.all, 0));
}

TS_INLINE Floats operator+(Floats a, Floats b) { return _mm512_add_ps(a.all, b.all); }
TS_INLINE Floats operator-(Floats a, Floats b) { return _mm512_sub_ps(a.all, b.all); }
TS_INLINE Floats operator*(Floats a, Floats b) { return _mm512_mul_ps(a.all, b.all); }
TS_INLINE Floats operator/(Floats a, Floats b) { return _mm512_div_ps(a.all, b.all); }
TS_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a.all, b.all); }
TS_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a.all, b.all); }
TS_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a.all, b.all, c.all); }
TS_INLINE Floats zeroWhereLess(Floats a, Floats b, Floats value) {
  return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a.all, b.all, _CMP_NLT_UQ), value.all);
}
TS_INLINE bool allAtMost(Floats a, float bar) {
  return _mm512_cmp_ps_mask(a.all, _mm512_set1_ps(bar), _CMP_LE_OQ) == 0xffff;
}
TS_INLINE float sumLanes(Floats a) { return sumEight(_mm256_add_ps(_mm512_castps512_ps256(a.all), upperHalf(a.all))); }
TS_INLINE float maxLanes(Floats a) { return maxEight(_mm256_max_ps(_mm512_castps512_ps256(a.all), upperHalf(a.all))); }

TS_INLINE Words operator>>(Words a, int bits) { return {_mm512_srli_epi32(a.all, bits)}; }
TS_INLINE Words operator>>(Words a, Words bits) { return {_mm512_srlv_epi32(a.all, bits.all)}; }
TS_INLINE Words operator<<(Words a, int bits) { return {_mm512_slli_epi32(a.all, bits)}; }
TS_INLINE Words operator&(Words a, uint32_t mask) { return {_mm512_and_si512(a.all, _mm512_set1_epi32(int(mask)))}; }
TS_INLINE Words operator|(Words a, Words b) { return {_mm512_or_si512(a.all, b.all)}; }
TS_INLINE Words toBits(Floats a) { return {_mm512_castps_si512(a.all)}; }
TS_INLINE Floats fromBits(Words a) { return _mm512_castsi512_ps(a.all); }
TS_INLINE Floats toFloats(Words a) { return _mm512_cvtepi32_ps(a.all); }
TS_INLINE Floats signedByte(Words a, int index) {
  return _mm512_cvtepi32_ps(_mm512_srai_epi32((a << (24 - 8 * index)).all, 24));
}
TS_INLINE Words gather(const uint32_t* table, Words indices) { return {_mm512_i32gather_epi32(indices.all, table, 4)}; }
TS_INLINE Words lookUp(Words indices, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return {_mm512_shuffle_epi8(_mm512_set4_epi32(d, c, b, a), indices.all)};
}
TS_INLINE Words leadingDigits(Words a, uint32_t power) {
  const __m512i by = _mm512_set1_epi16(short(power << 8)), three = _mm512_set1_epi16(3);
  const __m512i even = _mm512_mullo_epi16(a.all, by), odd = _mm512_mullo_epi16(_mm512_srli_epi16(a.all, 8), by);
  return {_mm512_or_si512(_mm512_mulhi_epu16(even, three), _mm512_slli_epi16(_mm512_mulhi_epu16(odd, three), 8))};
}
TS_INLINE uint32_t maxLanes(Words a, Words b) {
  const __m512i both = _mm512_max_epu32(a.all, b.all);
  return maxEight(_mm256_max_epu32(_mm512_castsi512_si256(both), _mm512_extracti64x4_epi64(both, 1)));
}
TS_INLINE void storeLowBytes(int8_t* to, Words a) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(a.all));
}

TS_INLINE Words eachLane(int32_t word) { return {_mm512_set1_epi32(word)}; }

template <template <class> class Dot>
struct Avx512 {
  using F = Floats;
  using W = Words;
  template <class Format>
  using DotOf = Dot<Format>;
  static constexpr int FloatSums = 24, QuantizedRows = 6, QuantizedPanels = 2, UnrolledGroups = 4;
  // A block of one group is read as quickly as its unpacked form.
  template <class Format>
  static constexpr int UnpackFromRows = Format::Inputs > Format::Group ? 48 : 0;
  using Prefetcher = PrefetchFar;
};

}  // namespace
}  // namespace tokenstep::cpu
