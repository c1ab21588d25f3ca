// The vector layer of scalar.cpp on NEON with the dot-product instructions. A vector is four registers.
#pragma once

#include <arm_neon.h>

#include <cstring>

#include "kernels/prefetch.h"
#include "recipe/half.h"

namespace tokenstep::cpu {
namespace {

// A vector whose register i is `valueOf(i)`.
template <class Vector>
TS_INLINE Vector eachPart(const auto& valueOf) {
  return {valueOf(0), valueOf(1), valueOf(2), valueOf(3)};
}

TS_INLINE float32x4_t loadFour(const float* from) { return vld1q_f32(from); }
TS_INLINE uint16x4_t loadShorts(const void* from) { return vld1_u16(static_cast<const uint16_t*>(from)); }
TS_INLINE float32x4_t loadFour(const Half* from) { return vcvt_f32_f16(vreinterpret_f16_u16(loadShorts(from))); }
TS_INLINE float32x4_t loadFour(const Bfloat* from) { return vreinterpretq_f32_u32(vshll_n_u16(loadShorts(from), 16)); }

struct Floats {
  float32x4_t parts[4];

  Floats() = default;
  TS_INLINE Floats(float32x4_t a, float32x4_t b, float32x4_t c, float32x4_t d) : parts{a, b, c, d} {}
  TS_INLINE explicit Floats(float32x4_t each) : Floats(each, each, each, each) {}
  TS_INLINE explicit Floats(float value) : Floats(vdupq_n_f32(value)) {}
  static TS_INLINE Floats load(const auto* from) {
    return {loadFour(from), loadFour(from + 4), loadFour(from + 8), loadFour(from + 12)};
  }
  TS_INLINE float32x4_t operator[](int part) const { return parts[part]; }
};

struct Words {
  uint32x4_t parts[4];

  static TS_INLINE Words load(const uint32_t* from) {
    return {vld1q_u32(from), vld1q_u32(from + 4), vld1q_u32(from + 8), vld1q_u32(from + 12)};
  }
  static TS_INLINE Words loadEach(const auto& wordOf) {
    return eachPart<Words>(
        [&](int i) { return uint32x4_t{wordOf(4 * i), wordOf(4 * i + 1), wordOf(4 * i + 2), wordOf(4 * i + 3)}; });
  }
  TS_INLINE uint32x4_t operator[](int part) const { return parts[part]; }
};

TS_INLINE void store(float* to, Floats a) { TS_UNROLL for (int i = 0; i < 4; i++) vst1q_f32(to + 4 * i, a[i]); }
TS_INLINE void store(Half* to, Floats a) {
  TS_UNROLL for (int i = 0; i < 4; i++) {
    vst1_u16(reinterpret_cast<uint16_t*>(to + 4 * i), vreinterpret_u16_f16(vcvt_f16_f32(a[i])));
  }
}

// Arm's own maximum and minimum treat a NaN and two zeros differently.
TS_INLINE float32x4_t larger(float32x4_t a, float32x4_t b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
TS_INLINE float32x4_t smaller(float32x4_t a, float32x4_t b) { return vbslq_f32(vcltq_f32(a, b), a, b); }

TS_INLINE Floats operator+(Floats a, Floats b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}; }
TS_INLINE Floats operator-(Floats a, Floats b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]}; }
TS_INLINE Floats operator*(Floats a, Floats b) { return {a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]}; }
TS_INLINE Floats operator/(Floats a, Floats b) { return {a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]}; }
TS_INLINE Floats max(Floats a, Floats b) {
  return eachPart<Floats>([&](int i) { return larger(a[i], b[i]); });
}
TS_INLINE Floats min(Floats a, Floats b) {
  return eachPart<Floats>([&](int i) { return smaller(a[i], b[i]); });
}
TS_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return eachPart<Floats>([&](int i) { return vfmaq_f32(c[i], a[i], b[i]); });
}
TS_INLINE Floats zeroWhereLess(Floats a, Floats b, Floats value) {
  return eachPart<Floats>([&](int i) { return vbslq_f32(vcltq_f32(a[i], b[i]), vdupq_n_f32(0), value[i]); });
}
TS_INLINE bool allAtMost(Floats a, float bar) {
  const Words holds = eachPart<Words>([&](int i) { return vcleq_f32(a[i], vdupq_n_f32(bar)); });
  return vminvq_u32(holds[0] & holds[1] & holds[2] & holds[3]) != 0;
}
TS_INLINE float foldLanes(Floats a, const auto& combine) {
  float32x4_t x = combine(combine(a[0], a[2]), combine(a[1], a[3]));
  x = combine(x, vextq_f32(x, x, 2));
  return vgetq_lane_f32(combine(x, vextq_f32(x, x, 1)), 0);
}
TS_INLINE float sumLanes(Floats a) {
  return foldLanes(a, [](float32x4_t x, float32x4_t y) { return x + y; });
}
TS_INLINE float maxLanes(Floats a) {
  return foldLanes(a, [](float32x4_t x, float32x4_t y) { return larger(x, y); });
}

TS_INLINE Words operator>>(Words a, int bits) { return {a[0] >> bits, a[1] >> bits, a[2] >> bits, a[3] >> bits}; }
TS_INLINE Words operator>>(Words a, Words b) { return {a[0] >> b[0], a[1] >> b[1], a[2] >> b[2], a[3] >> b[3]}; }
TS_INLINE Words operator<<(Words a, int bits) { return {a[0] << bits, a[1] << bits, a[2] << bits, a[3] << bits}; }
TS_INLINE Words operator&(Words a, uint32_t mask) { return {a[0] & mask, a[1] & mask, a[2] & mask, a[3] & mask}; }
TS_INLINE Words operator|(Words a, Words b) { return {a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]}; }
TS_INLINE Words toBits(Floats a) {
  return eachPart<Words>([&](int i) { return vreinterpretq_u32_f32(a[i]); });
}
TS_INLINE Floats fromBits(Words a) {
  return eachPart<Floats>([&](int i) { return vreinterpretq_f32_u32(a[i]); });
}
TS_INLINE Floats signedByte(Words a, int index) {
  return eachPart<Floats>([&](int i) { return vcvtq_f32_s32(vreinterpretq_s32_u32(a[i] << (24 - 8 * index)) >> 24); });
}
TS_INLINE Words gather(const uint32_t* table, Words indices) {
  return Words::loadEach([&](int lane) { return table[indices[lane / 4][lane % 4]]; });
}
TS_INLINE Words lookUp(Words indices, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  const uint8x16_t table = vreinterpretq_u8_u32(uint32x4_t{a, b, c, d});
  return eachPart<Words>(
      [&](int i) { return vreinterpretq_u32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(indices[i]))); });
}
// A halving addition gives 3/4 of each byte without overflow, and the digit is its top two bits.
TS_INLINE Words leadingDigits(Words a, uint32_t power) {
  return eachPart<Words>([&](int i) {
    const uint8x16_t left = vmulq_u8(vreinterpretq_u8_u32(a[i]), vdupq_n_u8(uint8_t(power)));
    return vreinterpretq_u32_u8(vshrq_n_u8(vhaddq_u8(left, vshrq_n_u8(left, 1)), 6));
  });
}
TS_INLINE uint32_t maxLanes(Words a, Words b) {
  const Words both = eachPart<Words>([&](int i) { return vmaxq_u32(a[i], b[i]); });
  return vmaxvq_u32(vmaxq_u32(vmaxq_u32(both[0], both[1]), vmaxq_u32(both[2], both[3])));
}
TS_INLINE void storeLowBytes(int8_t* to, Words a) {
  const auto lowBytes = [&](int i) { return vmovn_u16(vcombine_u16(vmovn_u32(a[i]), vmovn_u32(a[i + 1]))); };
  vst1q_s8(to, vreinterpretq_s8_u8(vcombine_u8(lowBytes(0), lowBytes(2))));
}

// sdot multiplies signed by signed bytes, so Zero is taken from the codes, once for all the rows of a tile.
template <class Format>
struct Dot {
  struct Weights {
    int8x16_t parts[4];
  };
  struct Sum {
    int32x4_t parts[4];
  };

  static TS_INLINE int32_t prepare(const int8_t*) { return 0; }
  static TS_INLINE Weights weights(Words codes) {
    return eachPart<Weights>(
        [&](int i) { return vreinterpretq_s8_u8(vreinterpretq_u8_u32(codes[i]) - vdupq_n_u8(Format::Zero)); });
  }
  static TS_INLINE Sum begin(int32_t) { return {}; }
  static TS_INLINE Sum add(Sum sum, const Weights& w, const int8_t* quad) {
    int32_t word;
    std::memcpy(&word, quad, 4);
    const int8x16_t x = vreinterpretq_s8_s32(vdupq_n_s32(word));
    return eachPart<Sum>([&](int i) { return vdotq_s32(sum.parts[i], w.parts[i], x); });
  }
  static TS_INLINE Floats end(Sum sum) {
    return eachPart<Floats>([&](int i) { return vcvtq_f32_s32(sum.parts[i]); });
  }
};

struct Neon {
  using F = Floats;
  using W = Words;
  template <class Format>
  using DotOf = Dot<Format>;
  // The largest tiles that fit in 32 registers.
  static constexpr int FloatSums = 4, QuantizedRows = 3, QuantizedPanels = 1, UnrolledGroups = 1;
  template <class Format>
  static constexpr int UnpackFromRows = 0;
  using Prefetcher = PrefetchNear;
};

}  // namespace
}  // namespace tokenstep::cpu
