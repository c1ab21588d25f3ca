// The recipe is that of attention.h, with two differences: every query sees every row of its text, and the keys and
// values stay float32, since no cache keeps them.
#pragma once

#include "kernels/attention.h"

namespace tokenstep::cpu {

template <class V>
__attribute__((flatten)) void packText(const TextHead& head, const float* const* keys, const float* const* values) {
  using F = typename V::F;
  // The scores of the lanes past the text's end are never used, but stray subnormal numbers would slow them all.
  std::fill_n(head.keys(ceilDiv(head.rows, Lanes) - 1), head.size * Lanes, 0.f);
  for (int row = 0; row < head.rows; row++) {
    float* lane = head.keys(row / Lanes) + row % Lanes;
    for (int dimension = 0; dimension < head.size; dimension++)
      lane[dimension * Lanes] = keys[row][head.column + dimension];
    forEachSlice<F>(head.size, [&](Slice<F> slice) {
      store(head.values(row) + slice.first, slice.load(values[row] + head.column));
    });
  }
}

// The scores of R queries against `count` rows from `first`.
template <class V, int R>
TS_INLINE void scoreTextSpan(const TextHead& head, const float* const* queries, int first, int count, float scale,
                             float* scores) {
  using F = typename V::F;
  forEachTile<FloatColumns<V, R>>(0, ceilDiv(count, Lanes), [&]<int C>(int column) {
    F sums[R][C];
    forEachSum(sums, [](F& sum, int, int) { sum = F(0); });
    const Vectors<float> keys{head.keys(first / Lanes + column), Lanes, size_t(head.size) * Lanes};
    accumulate(sums, queries, head.column, keys, head.size);
    forEachSum(sums,
               [&](F& sum, int r, int c) { store(scores + r * SpanTokens + (column + c) * Lanes, sum * F(scale)); });
  });
}

// The weighted sum of the values of those rows.
template <class V, int R>
TS_INLINE void mixTextSpan(const TextHead& head, const float* const* weights, int first, int count,
                           float (*mixed)[MaxHeadSize]) {
  using F = typename V::F;
  forEachTile<FloatColumns<V, R>>(0, head.paddedSize() / Lanes, [&]<int C>(int column) {
    F sums[R][C];
    forEachSum(sums, [](F& sum, int, int) { sum = F(0); });
    const Vectors<float> values{head.values(first) + column * Lanes, size_t(head.paddedSize()), Lanes};
    accumulate(sums, weights, 0, values, count);
    forEachSum(sums, [&](F& sum, int r, int c) { store(mixed[r] + (column + c) * Lanes, sum); });
  });
}

template <class V, int R>
__attribute__((flatten, noinline)) void attendTextTile(const TextHead& head, const float* const* queries,
                                                       float* const* outputs, float scale) {
  using F = typename V::F;
  alignas(CacheLine) float scores[R * SpanTokens], mixed[R][MaxHeadSize], totalMixed[R][MaxHeadSize];
  const float* weights[R];
  Softmax totals[R] = {}, spans[R] = {};
  for (int r = 0; r < R; r++) weights[r] = scores + r * SpanTokens;

  for (int first = 0; first < head.rows; first += SpanTokens) {
    const int count = std::min(SpanTokens, head.rows - first);
    scoreTextSpan<V, R>(head, queries, first, count, scale, scores);
    for (int r = 0; r < R; r++) (first == 0 ? totals : spans)[r] = weigh<F>(scores + r * SpanTokens, 0, count);
    mixTextSpan<V, R>(head, weights, first, count, first == 0 ? totalMixed : mixed);
    if (first == 0) continue;
    for (int r = 0; r < R; r++) mergeSpan<F>(totals[r], totalMixed[r], spans[r], mixed[r], head.size);
  }
  for (int r = 0; r < R; r++) finishQuery<F>(totalMixed[r], totals[r], head.size, nullptr, outputs[r] + head.column);
}

template <class V>
void attendText(const TextHead& head, const float* const* queries, float* const* outputs, int count, float scale) {
  forEachTile<std::min(FloatRows, V::FloatSums)>(
      0, count, [&]<int R>(int row) { attendTextTile<V, R>(head, queries + row, outputs + row, scale); });
}

}  // namespace tokenstep::cpu
