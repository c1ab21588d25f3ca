// The portable build, which defines the result. It also defines the vector layer: every other instruction set has
// these types and functions, with these bits.
#include <bit>
#include <cmath>
#include <functional>

#include "kernels/all.h"

namespace tokenstep::cpu {
namespace {

template <class Vector>
Vector eachLane(auto valueOf) {
  Vector result;
  for (int lane = 0; lane < Lanes; lane++) result.lanes[lane] = valueOf(lane);
  return result;
}

struct Floats {
  float lanes[Lanes];

  Floats() = default;
  explicit Floats(float value) { std::fill_n(lanes, Lanes, value); }
  // From float, Half or Bfloat.
  [[gnu::noinline]] static Floats load(const auto* from) {
    return eachLane<Floats>([&](int lane) { return widen(from[lane]); });
  }
};

struct Words {
  uint32_t lanes[Lanes];

  static Words load(const uint32_t* from) {
    return eachLane<Words>([&](int lane) { return from[lane]; });
  }
  // `wordOf(lane)` reads a lane's word from memory.
  [[gnu::noinline]] static Words loadEach(const auto& wordOf) { return eachLane<Words>(wordOf); }
};

template <class Vector>
Vector zip(const Vector& a, const Vector& b, auto combine) {
  return eachLane<Vector>([&](int lane) { return combine(a.lanes[lane], b.lanes[lane]); });
}

template <class To>
To map(const auto& from, auto convert) {
  return eachLane<To>([&](int lane) { return convert(from.lanes[lane]); });
}

template <class Vector>
auto foldLanes(Vector vector, auto combine) {
  for (int half = Lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; lane++) vector.lanes[lane] = combine(vector.lanes[lane], vector.lanes[lane + half]);
  }
  return vector.lanes[0];
}

// With a NaN or two zeros, both give `b`, as x86 does.
constexpr auto larger = [](auto a, auto b) { return a > b ? a : b; };
constexpr auto smaller = [](auto a, auto b) { return a < b ? a : b; };

void store(float* to, Floats a) { std::copy_n(a.lanes, Lanes, to); }
void store(Half* to, Floats a) {
  std::transform(a.lanes, a.lanes + Lanes, to, [](float x) { return toHalf(x); });
}

Floats operator+(Floats a, Floats b) { return zip(a, b, std::plus{}); }
Floats operator-(Floats a, Floats b) { return zip(a, b, std::minus{}); }
Floats operator*(Floats a, Floats b) { return zip(a, b, std::multiplies{}); }
Floats operator/(Floats a, Floats b) { return zip(a, b, std::divides{}); }
Floats max(Floats a, Floats b) { return zip(a, b, larger); }
Floats min(Floats a, Floats b) { return zip(a, b, smaller); }
Floats fma(Floats a, Floats b, Floats c) {
  return eachLane<Floats>([&](int lane) { return std::fma(a.lanes[lane], b.lanes[lane], c.lanes[lane]); });
}
Floats zeroWhereLess(Floats a, Floats b, Floats value) {
  return eachLane<Floats>([&](int lane) { return a.lanes[lane] < b.lanes[lane] ? 0 : value.lanes[lane]; });
}
bool allAtMost(Floats a, float bar) {
  return std::ranges::all_of(a.lanes, [&](float x) { return x <= bar; });
}
float sumLanes(Floats a) { return foldLanes(a, std::plus{}); }
float maxLanes(Floats a) { return foldLanes(a, larger); }

Words operator>>(Words a, int bits) {
  return map<Words>(a, [&](uint32_t x) { return x >> bits; });
}
Words operator>>(Words a, Words bits) {
  return zip(a, bits, [](uint32_t x, uint32_t by) { return x >> by; });
}
Words operator<<(Words a, int bits) {
  return map<Words>(a, [&](uint32_t x) { return x << bits; });
}
Words operator&(Words a, uint32_t mask) {
  return map<Words>(a, [&](uint32_t x) { return x & mask; });
}
Words operator|(Words a, Words b) { return zip(a, b, std::bit_or{}); }
Words toBits(Floats a) { return std::bit_cast<Words>(a); }
Floats fromBits(Words a) { return std::bit_cast<Floats>(a); }
Floats signedByte(Words a, int index) {
  return map<Floats>(a, [&](uint32_t x) { return tokenstep::signedByte(x, index); });
}
[[gnu::noinline]] Words gather(const uint32_t* table, Words indices) {
  return map<Words>(indices, [&](uint32_t x) { return table[x]; });
}
[[gnu::noinline]] Words lookUp(Words indices, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return map<Words>(indices, [&](uint32_t x) { return tokenstep::lookUp(x, a, b, c, d); });
}
[[gnu::noinline]] Words leadingDigits(Words a, uint32_t power) {
  return map<Words>(a, [&](uint32_t x) { return tokenstep::leadingDigits(x, power); });
}
// The largest of 32 lanes.
uint32_t maxLanes(Words a, Words b) { return foldLanes(zip(a, b, larger), larger); }
void storeLowBytes(int8_t* to, Words a) {
  std::transform(a.lanes, a.lanes + Lanes, to, [](uint32_t x) { return int8_t(x); });
}

// This and the other long functions stay out of line, or every format's tile would take seconds to compile.
[[gnu::noinline]] Words addQuad(const Words& sum, const Words& codes, int zero, const int8_t* quad) {
  return zip(sum, codes, [&](uint32_t total, uint32_t word) {
    for (int byte = 0; byte < 4; byte++) total += (int(word >> 8 * byte & 0xff) - zero) * quad[byte];
    return total;
  });
}

// The sum of (code - Zero) * input over a group, in each lane, four inputs at a time. What `Sum` holds on the way is
// the instruction set's own business.
template <class Format>
struct Dot {
  using Weights = Words;
  using Sum = Words;

  // A word that is computed once for a group of inputs, for `begin`.
  static int32_t prepare(const int8_t*) { return 0; }
  static Weights weights(Words codes) { return codes; }
  static Sum begin(int32_t) { return {}; }
  static Sum add(Sum sum, Weights codes, const int8_t* quad) { return addQuad(sum, codes, Format::Zero, quad); }
  static Floats end(Sum sum) {
    return map<Floats>(sum, [](uint32_t total) { return float(int32_t(total)); });
  }
};

struct Scalar {
  using F = Floats;
  using W = Words;
  template <class Format>
  using DotOf = Dot<Format>;
  // Tile shapes, which change the speed and never the result: the float sums that fit in registers, the rows and
  // panels of a quantised tile, and the groups in one turn of a lone row's loop.
  static constexpr int FloatSums = 2, QuantizedRows = 2, QuantizedPanels = 1, UnrolledGroups = 1;
  // The fewest rows for which weights are unpacked first, or 0 for never.
  template <class Format>
  static constexpr int UnpackFromRows = 0;
  // For a single run through quantised weights, and for the KV cache.
  using Prefetcher = PrefetchNear;
};

}  // namespace

constinit const Kernels ScalarKernels = makeKernels<Scalar>();

}  // namespace tokenstep::cpu
