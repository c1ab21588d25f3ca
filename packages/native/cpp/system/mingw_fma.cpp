// MinGW's fmaf rounds more than once, which would give the scalar kernels other bits. This one replaces it.
#ifdef __MINGW32__
#include <bit>
#include <cstdint>

// The product is exact in a double. An inexact sum is moved to its odd neighbour, from which rounding to a float gives
// what rounding the exact sum would.
extern "C" float fmaf(float a, float b, float c) {
  const double product = double(a) * b, sum = product + c;
  const double fromC = sum - product, error = (product - (sum - fromC)) + (c - fromC);
  uint64_t bits = std::bit_cast<uint64_t>(sum);
  // The error of an infinite sum is NaN.
  if ((error < 0 || error > 0) && bits % 2 == 0) bits += (error < 0) == (sum < 0) ? 1 : -1;
  return float(std::bit_cast<double>(bits));
}
#endif
