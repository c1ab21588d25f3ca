// What AVX2 and AVX-512 share: the last steps of a reduction, from eight lanes down.
#pragma once

// GCC 12 warns of the vectors that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>
#include <cstring>

#include "recipe/inline.h"

namespace tokenstep::cpu {

TS_INLINE float sumEight(__m256 a) {
  __m128 x = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  x = _mm_add_ps(x, _mm_movehl_ps(x, x));
  return _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)));
}

TS_INLINE float maxEight(__m256 a) {
  __m128 x = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
  x = _mm_max_ps(x, _mm_movehl_ps(x, x));
  return _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)));
}

TS_INLINE uint32_t maxEight(__m256i a) {
  __m128i x = _mm_max_epu32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  x = _mm_max_epu32(x, _mm_shuffle_epi32(x, 0x4e));
  return _mm_cvtsi128_si32(_mm_max_epu32(x, _mm_shuffle_epi32(x, 0xb1)));
}

// Eight loads and seven blends, which on a Zen 3 take two thirds of the time of the gather instruction.
TS_INLINE __m256i loadEachOfEight(const auto& wordOf, int first) {
  const auto one = [&](int lane) { return _mm256_set1_epi32(int(wordOf(first + lane))); };
  const auto two = [&](int lane) { return _mm256_blend_epi32(one(lane), one(lane + 1), 0xaa); };
  return _mm256_blend_epi32(_mm256_blend_epi32(two(0), two(2), 0xcc), _mm256_blend_epi32(two(4), two(6), 0xcc), 0xf0);
}

TS_INLINE int32_t readQuad(const int8_t* bytes) {
  int32_t quad;
  std::memcpy(&quad, bytes, 4);
  return quad;
}

// In the low word, two 16-bit sums over a group: of inputs 0 and 1 of every quad, and of inputs 2 and 3.
template <class Format>
TS_INLINE __m128i pairSums(const int8_t* inputs) {
  __m128i x = _mm_setzero_si128();
  for (int first = 0; first < Format::Group; first += 16) {
    x = _mm_add_epi16(
        x, _mm_maddubs_epi16(_mm_set1_epi8(1), _mm_loadu_si128(reinterpret_cast<const __m128i*>(inputs + first))));
  }
  x = _mm_add_epi16(x, _mm_shuffle_epi32(x, 0x4e));
  return _mm_add_epi16(x, _mm_shuffle_epi32(x, 0xb1));
}

// What turns a group's dot product with its codes into that with its codes less Zero.
template <class Format>
TS_INLINE int32_t zeroCorrection(const int8_t* inputs) {
  return _mm_cvtsi128_si32(_mm_madd_epi16(pairSums<Format>(inputs), _mm_set1_epi16(-Format::Zero)));
}

}  // namespace tokenstep::cpu
