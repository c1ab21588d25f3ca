// limits <threads>: prints the bytes a second that the threads can read from memory, and the 8-bit products a second
// that they can add up in registers.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "system/memory.h"

#if defined(__AVX512VNNI__)
#include <immintrin.h>
using Vector = __m512i;
static Vector addProducts(Vector sum, Vector a, Vector b) { return _mm512_dpbusd_epi32(sum, a, b); }
#elif defined(__AVX512BW__)
#include <immintrin.h>
using Vector = __m512i;
static Vector addProducts(Vector sum, Vector a, Vector b) { return _mm512_add_epi16(sum, _mm512_maddubs_epi16(a, b)); }
#elif defined(__AVXVNNI__)
#include <immintrin.h>
using Vector = __m256i;
static Vector addProducts(Vector sum, Vector a, Vector b) { return _mm256_dpbusd_avx_epi32(sum, a, b); }
#elif defined(__AVX2__)
#include <immintrin.h>
using Vector = __m256i;
// Into 16 bits, which only small weights allow: 8-bit ones take twice the instructions.
static Vector addProducts(Vector sum, Vector a, Vector b) { return _mm256_add_epi16(sum, _mm256_maddubs_epi16(a, b)); }
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
using Vector = int32x4_t;
static Vector addProducts(Vector sum, Vector a, Vector b) { return vdotq_s32(sum, int8x16_t(a), int8x16_t(b)); }
#else
#error "This needs AVX2, or NEON with the dot-product instructions"
#endif

// Hides a value from the optimiser.
static void keep(Vector& value) {
#ifdef __aarch64__
  asm volatile("" : "+w"(value));
#else
  asm volatile("" : "+v"(value));
#endif
}

// Several runs at once, since a core may fetch more that way.
template <int Runs>
static void read(const std::byte* bytes, size_t size) {
  Vector sum{};
  for (size_t at = 0; at < size / Runs; at += tokenstep::CacheLine) {
    for (int run = 0; run < Runs; run++) {
      const std::byte* line = bytes + size / Runs * run + at;
      __builtin_prefetch(line + 2048);
      sum ^= *reinterpret_cast<const Vector*>(line);
    }
  }
  keep(sum);
}

constexpr int Sums = 12, Turns = 10'000'000;

static void multiply() {
  Vector sums[Sums] = {}, a{}, b{};
  keep(b);
  for (int turn = 0; turn < Turns; turn++) {
#pragma GCC unroll 12
    for (Vector& sum : sums) keep(a), sum = addProducts(sum, a, b), keep(sum);
  }
}

// The median of several tries.
static double secondsOf(int threads, const auto& work) {
  std::vector<double> times;
  while (times.size() < 7) {
    const auto began = std::chrono::steady_clock::now();
    std::vector<std::thread> running;
    for (int thread = 0; thread < threads; thread++) running.emplace_back(work, thread);
    for (std::thread& thread : running) thread.join();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

int main(int, char** arguments) {
  const int threads = std::atoi(arguments[1]);
  const size_t share = tokenstep::roundUp<size_t>((size_t(1) << 30) / threads, 4096), size = share * threads;
  const tokenstep::Memory memory(size + 4096);
  std::memset(memory.data(), 1, size);
  double reading = 1e9;
  for (auto way : {read<1>, read<2>, read<4>})
    reading = std::min(reading, secondsOf(threads, [&](int thread) { way(memory.data() + thread * share, share); }));
  const double products = double(threads) * Turns * Sums * sizeof(Vector);
  std::printf("%.0f %.0f\n", size / reading, products / secondsOf(threads, [](int) { multiply(); }));
}
