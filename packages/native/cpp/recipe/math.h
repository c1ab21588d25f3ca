// Elementary functions from operations that IEEE 754 defines to the last bit. `F` is a float32, or a vector of them.
#pragma once

#include <cstdint>

#include "recipe/one_lane.h"

namespace tokenstep {

// Below this, exp is zero, which keeps subnormal numbers out of the sums.
constexpr float ExpFloor = -87;

// Adding this rounds a small float to an integer, ties to even, and leaves that integer in the low bits.
constexpr float Rounder = 0x1.8p23f;

// Saturates at exp(88). It uses no FMA, so that TypeScript can follow it (core's exp32.ts).
template <class F>
TS_INLINE F exp(F x) {
  constexpr double Ln2 = 0.6931471805599453, Ln2High = 355.0 / 512;
  x = min(F(88), x);
  const F rounded = x * F(1.4426950408889634f) + F(Rounder), n = rounded - F(Rounder);
  const F r = x - n * F(float(Ln2High)) - n * F(float(Ln2 - Ln2High));
  F series = F(1.0f / 720) * r + F(1.0f / 120);
  series = series * r + F(1.0f / 24);
  series = series * r + F(1.0f / 6);
  series = series * r + F(0.5f);
  series = series * r + F(1);
  series = series * r + F(1);
  const F powerOfTwo = fromBits(toBits(rounded + F(127)) << 23);
  return zeroWhereLess(x, F(ExpFloor), series * powerOfTwo);
}

template <class F>
TS_INLINE F silu(F x) {
  return x / (F(1) + exp(F(0) - x));
}

// The tanh form, as x * sigmoid(2u).
template <class F>
TS_INLINE F gelu(F x) {
  const F minusTwoU = x * fma(x * x, F(0.044715f), F(1)) * F(-1.5957691216057308f);
  return x / (F(1) + exp(minusTwoU));
}

template <class F>
TS_INLINE F sigmoid(F x) {
  return F(1) / (F(1) + exp(F(0) - x));
}

template <class F>
TS_INLINE F magnitude(F x) {
  return fromBits(toBits(x) & 0x7fffffff);
}

// log(1 + exp(x)), as max(x, 0) + 2 atanh(z), where z is at most 1/3.
template <class F>
TS_INLINE F softplus(F x) {
  const F small = exp(F(0) - magnitude(x)), z = small / (F(2) + small), square = z * z;
  F series(1.0f / 15);
  TS_UNROLL for (int odd = 13; odd > 0; odd -= 2) series = fma(series, square, F(1.0f / float(odd)));
  return fma(z + z, series, max(F(0), x));
}

// The erf form, x * P(X < x) for a normal X. The tail P(X > |x|) is Abramowitz and Stegun's 26.2.17, within 1e-7.
template <class F>
TS_INLINE F geluErf(F x) {
  const F size = magnitude(x), t = F(1) / fma(size, F(0.2316419f), F(1));
  F series = fma(F(0.5307027145f), t, F(-0.7265760135f));
  series = fma(series, t, F(0.7107068705f));
  series = fma(series, t, F(-0.142248368f));
  series = fma(series, t, F(0.127414796f));
  return max(F(0), x) - size * (series * t) * exp(x * x * F(-0.5f));
}

template <class F>
TS_INLINE F hyperbolicTangent(F x) {
  return fma(sigmoid(x + x), F(2), F(-1));
}

enum class Activation { None, Silu, Gelu, Relu, Sigmoid, GeluErf, Tanh, QuickGelu, ReluSquared };

template <class F>
TS_INLINE F activate(Activation activation, F x) {
  switch (activation) {
    case Activation::Silu:
      return silu(x);
    case Activation::Gelu:
      return gelu(x);
    case Activation::Relu:
      return max(F(0), x);
    case Activation::Sigmoid:
      return sigmoid(x);
    case Activation::GeluErf:
      return geluErf(x);
    case Activation::Tanh:
      return hyperbolicTangent(x);
    case Activation::QuickGelu:
      return x * sigmoid(x * F(1.702f));
    case Activation::ReluSquared:
      return max(F(0), x) * max(F(0), x);
    default:
      return x;
  }
}

// The Gate operation. A limit of 0 is none.
template <class F>
TS_INLINE F gated(Activation activation, float limit, F gate, F input) {
  if (limit > 0) gate = min(F(limit), gate), input = max(F(-limit), min(F(limit), input)) + F(1);
  return activate(activation, gate) * input;
}

// A cap of 0 is none.
template <class F>
TS_INLINE F softCap(F x, float cap) {
  return cap > 0 ? hyperbolicTangent(x * F(1 / cap)) * F(cap) : x;
}

struct Rotation {
  float cos, sin;
};

// Works in float64, which is accurate to float32's last bit for any angle up to 2^24.
TS_INLINE Rotation rotation(double angle) {
  constexpr double HalfPi = 1.5707963267948966;
  const int64_t quarters = int64_t(angle / HalfPi + 0.5);
  const double r = angle - double(quarters) * HalfPi, square = r * r;
  double cos = 1, sin = 1;
  for (int term = 12; term > 0; term -= 2) {
    cos = 1 - cos * square * (1.0 / (term * (term - 1)));
    sin = 1 - sin * square * (1.0 / (term * (term + 1)));
  }
  sin *= r;
  const Rotation turned = quarters & 1 ? Rotation{float(-sin), float(cos)} : Rotation{float(cos), float(sin)};
  return quarters & 2 ? Rotation{-turned.cos, -turned.sin} : turned;
}

}  // namespace tokenstep
