// The recipe's 16 lanes are the threads of half a warp. The whole warp takes part in each of these.
#pragma once

#include "hardware.h"
#include "recipe/math.h"
#include "recipe/order.h"

namespace tokenstep::cuda {

constexpr int Warp = 32;

template <class T>
TS_DEVICE T fromLane(T value, int flippedBits) {
  return __shfl_xor_sync(0xffffffff, value, flippedBits);
}

// Combines the upper half of `Width` threads with the lower until one is left, and gives that to all of them.
template <int Width, class T, class Combine>
TS_DEVICE T foldThreads(T value, Combine combine) {
  TS_UNROLL for (int half = Width / 2; half > 0; half /= 2) value = combine(value, fromLane(value, half));
  return value;
}

TS_DEVICE float sumLanes(float value) {
  return foldThreads<Lanes>(value, [](float a, float b) { return a + b; });
}

TS_DEVICE float maxLanes(float value) {
  return foldThreads<Lanes>(value, [](float a, float b) { return max(a, b); });
}

TS_DEVICE int lesser(int a, int b) { return a < b ? a : b; }
TS_DEVICE int greater(int a, int b) { return a > b ? a : b; }

// N words or floats from an address that is a multiple of 16, in wide loads.
template <class T, int N>
TS_DEVICE void loadWide(T (&values)[N], const void* from) {
  TS_UNROLL for (int first = 0; first < N; first += 4) {
    const uint4 words = static_cast<const uint4*>(from)[first / 4];
    values[first] = std::bit_cast<T>(words.x), values[first + 1] = std::bit_cast<T>(words.y);
    values[first + 2] = std::bit_cast<T>(words.z), values[first + 3] = std::bit_cast<T>(words.w);
  }
}

template <class T, int N>
TS_DEVICE void storeWide(void* to, const T (&values)[N]) {
  const auto bits = [&](int index) { return std::bit_cast<uint32_t>(values[index]); };
  TS_UNROLL for (int first = 0; first < N; first += 4) {
    static_cast<uint4*>(to)[first / 4] = {bits(first), bits(first + 1), bits(first + 2), bits(first + 3)};
  }
}

}  // namespace tokenstep::cuda
