// For each query and each span of positions, in order:
//
//   score[p]  = scale * (query . key[p])           one FMA for each dimension
//   weight[p] = exp(score[p] - the span's peak)
//   mixed     = sum of weight[p] * value[p]        one FMA for each position
//
// and the span joins the earlier ones, with whichever has the lower peak scaled down. Queries share a tile so that a
// key or a value is widened once for all of them, but none ever meets a position after its own. Nor one before
// its window: a span with none in sight is left out, and in the first that is not, the others' scores are -infinity
// and their values are skipped. At the end, a sink adds exp(sink - peak) to the mass that `mixed` is divided by.
#pragma once

#include <cmath>

#include "kernels/float_matmul.h"

namespace tokenstep::cpu {

static_assert(SpanTokens % PageTokens == 0 && PageTokens % Lanes == 0);

struct Softmax {
  float peak, mass;
};

template <class V>
__attribute__((flatten)) void storeHead(const HeadPlace& head, const float* key, const float* value, Half* page,
                                        int slot) {
  using F = typename V::F;
  forEachSlice<F>(head.keySize, [&](Slice<F> slice) {
    Half keys[Lanes];
    store(keys, slice.load(key));
    for (int lane = 0; lane < slice.count; lane++)
      page[head.keys + (slice.first + lane) * PageTokens + slot] = keys[lane];
  });
  forEachSlice<F>(head.valueSize, [&](Slice<F> slice) {
    store(page + head.values + slot * head.paddedSize + slice.first, slice.load(value));
  });
}

// The scores of R queries against every position of one page. Those past a query's own are never read.
template <class V, int R>
TS_INLINE void scorePage(const HeadPlace& head, const Half* page, const float* const* queries, float scale,
                         float* scores) {
  using F = typename V::F;
  forEachTile<std::min(FloatColumns<V, R>, PageTokens / Lanes)>(0, PageTokens / Lanes, [&]<int C>(int column) {
    F sums[R][C];
    forEachSum(sums, [](F& sum, int, int) { sum = F(0); });
    const Vectors<Half> keys{page + head.keys + column * Lanes, PageTokens, Lanes};
    accumulate<typename V::Prefetcher>(sums, queries, 0, keys, head.keySize);
    forEachSum(sums,
               [&](F& sum, int r, int c) { store(scores + r * SpanTokens + (column + c) * Lanes, sum * F(scale)); });
  });
}

// Turns scores `start` to `count` of a span into weights.
template <class F>
TS_INLINE Softmax weigh(float* scores, int start, int count) {
  std::fill_n(scores, start, -INFINITY);
  for (int position = count; position % Lanes != 0; position++) scores[position] = -INFINITY;
  F peaks(-INFINITY), mass(0);
  for (int first = 0; first < count; first += Lanes) peaks = max(F::load(scores + first), peaks);
  const float peak = maxLanes(peaks);
  for (int first = 0; first < count; first += Lanes) {
    const F weights = exp(F::load(scores + first) - F(peak));
    store(scores + first, weights);
    mass = mass + weights;
  }
  return {peak, sumLanes(mass)};
}

// Adds positions `first` to `end` of a span to `mixed`, for R queries.
template <class V, int R>
TS_INLINE void mixValues(const HeadPlace& head, Half* const* pages, const float* const* weights, int first, int end,
                         bool fromZero, float (*mixed)[MaxHeadSize]) {
  using F = typename V::F;
  forEachTile<FloatColumns<V, R>>(0, head.paddedSize / Lanes, [&]<int C>(int column) {
    F sums[R][C];
    forEachSum(sums, [&](F& sum, int r, int c) { sum = fromZero ? F(0) : F::load(mixed[r] + (column + c) * Lanes); });
    for (int position = first, steps; position < end; position += steps) {
      const int slot = position % PageTokens;
      const Half* values = pages[position / PageTokens] + head.values + slot * head.paddedSize + column * Lanes;
      steps = std::min(PageTokens - slot, end - position);
      accumulate<typename V::Prefetcher>(sums, weights, position, Vectors<Half>{values, size_t(head.paddedSize), Lanes},
                                         steps);
    }
    forEachSum(sums, [&](F& sum, int r, int c) { store(mixed[r] + (column + c) * Lanes, sum); });
  });
}

template <class F>
TS_INLINE void mergeSpan(Softmax& total, float* totalMixed, Softmax span, const float* mixed, int size) {
  const bool isHigher = span.peak > total.peak;
  const float lower = maxLanes(exp(F(isHigher ? total.peak - span.peak : span.peak - total.peak)));
  const float totalFactor = isHigher ? lower : 1, spanFactor = isHigher ? 1 : lower;
  total = {isHigher ? span.peak : total.peak, total.mass * totalFactor + span.mass * spanFactor};
  for (int first = 0; first < size; first += Lanes) {
    store(totalMixed + first, fma(F::load(totalMixed + first), F(totalFactor), F::load(mixed + first) * F(spanFactor)));
  }
}

template <class F>
TS_INLINE void finishQuery(const float* mixed, Softmax total, int size, const float* sink, float* output) {
  if (sink) total.mass += maxLanes(exp(F(*sink - total.peak)));
  forEachSlice<F>(size, [&](Slice<F> slice) { slice.put(output, F::load(mixed + slice.first) / F(total.mass)); });
}

// R queries whose positions all lie in one span, whose windows start in one span, and which all see the first's
// position.
template <class V, int R>
__attribute__((flatten, noinline)) void attendTile(const HeadPlace& head, Half* const* pages, const Query* queries,
                                                   const Attention& op, std::optional<int> only) {
  using F = typename V::F;
  alignas(CacheLine) float scores[R * SpanTokens], mixed[R][MaxHeadSize], totalMixed[R][MaxHeadSize];
  const float *inputs[R], *weights[R];
  Softmax totals[R] = {}, spans[R] = {};
  for (int r = 0; r < R; r++) inputs[r] = queries[r].values, weights[r] = scores + r * SpanTokens;

  const int start = only.value_or(firstInSight(queries[0].position, op) / SpanTokens) * SpanTokens;
  for (int first = start; first <= (only ? start : queries[0].position); first += SpanTokens) {
    const auto begin = [&](int r) { return std::max(0, firstInSight(queries[r].position, op) - first); };
    const auto end = [&](int r) { return std::min(SpanTokens, queries[r].position + 1 - first); };
    Half* const* span = pages + first / PageTokens;
    auto* into = first == start ? totalMixed : mixed;
    for (int page = begin(0) / PageTokens; page * PageTokens < end(R - 1); page++) {
      scorePage<V, R>(head, span[page], inputs, op.scale, scores + page * PageTokens);
    }
    const bool beginTogether = begin(0) == begin(R - 1);
    for (int r = 0; r < R; r++) {
      (first == start ? totals : spans)[r] = weigh<F>(scores + r * SpanTokens, begin(r), end(r));
      if (!beginTogether) mixValues<V, 1>(head, span, weights + r, begin(r), begin(R - 1), true, into + r);
    }
    mixValues<V, R>(head, span, weights, begin(R - 1), end(0), beginTogether, into);
    for (int r = 0; r < R; r++) {
      if (end(r) > end(0)) mixValues<V, 1>(head, span, weights + r, end(0), end(r), false, into + r);
      if (first > start) mergeSpan<F>(totals[r], totalMixed[r], spans[r], mixed[r], head.valueSize);
    }
  }
  for (int r = 0; r < R; r++) {
    float* output = queries[r].output;
    if (only) {
      for (int first = 0; first < head.valueSize; first += Lanes) store(output + first, F::load(totalMixed[r] + first));
      std::memcpy(output + head.paddedSize, &totals[r], sizeof(Softmax));
    } else {
      finishQuery<F>(totalMixed[r], totals[r], head.valueSize, queries[r].sink, output);
    }
  }
}

template <class V>
void attend(const HeadPlace& head, Half* const* pages, std::span<const Query> queries, const Attention& op,
            std::optional<int> span) {
  const auto shareTile = [&](int a, int b) {
    return a / SpanTokens == b / SpanTokens && firstInSight(a, op) / SpanTokens == firstInSight(b, op) / SpanTokens &&
           firstInSight(b, op) <= a;
  };
  for (int first = 0, end = 0; first < int(queries.size()); first = end) {
    while (end < int(queries.size()) && shareTile(queries[first].position, queries[end].position)) end++;
    forEachTile<std::min(FloatRows, V::FloatSums)>(
        first, end, [&]<int R>(int query) { attendTile<V, R>(head, pages, &queries[query], op, span); });
  }
}

template <class V>
__attribute__((flatten)) void mergePartials(const HeadPlace& head, float* partials, int count, const float* sink,
                                            float* output) {
  using F = typename V::F;
  const auto softmaxOf = [&](const float* mixed) {
    return Softmax{mixed[head.paddedSize], mixed[head.paddedSize + 1]};
  };
  Softmax total = softmaxOf(partials);
  for (int span = 1; span < count; span++) {
    const float* mixed = partials + span * partialFloats(head);
    mergeSpan<F>(total, partials, softmaxOf(mixed), mixed, head.valueSize);
  }
  finishQuery<F>(partials, total, head.valueSize, sink, output);
}

}  // namespace tokenstep::cpu
