// Attention for rows that share few keys. A block takes up to Q queries of one key head, and for each span:
//
//   scores    a thread for each position, along the dimensions
//   weights   half a warp for each query, as the recipe's lanes
//   mixing    a thread for each dimension, along the positions
//
// With many rows, a block goes through all the spans and merges them as it goes. With few, each span has a block of its
// own, and mergeSpans follows.
#pragma once

#include "kernels/softmax.h"

namespace tokenstep::cuda {

// Queries are some heads of one row, or all the heads of some rows of a run. The last stands in for any left over.
struct QueryTile {
  int firstRow, firstHead, headsPerRow, count, firstPosition;
  int positionStride;                   // 0 in a block, whose rows all see the same positions
  int inverse = 255 / headsPerRow + 1;  // for these small numbers, a product stands for a division

  TS_DEVICE int step(int query) const { return lesser(query, count - 1) * inverse >> 8; }
  TS_DEVICE int row(int query) const { return firstRow + step(query); }
  TS_DEVICE int position(int query) const { return firstPosition + step(query) * positionStride; }
  TS_DEVICE int head(int query) const { return firstHead + lesser(query, count - 1) - step(query) * headsPerRow; }
};

// Two arrays of [Q][paddedSize] follow: the queries, and the merged values.
template <int Q>
struct alignas(16) AttentionScratch {
  float weights[Q][SpanTokens];
  const Half* heads[SpanTokens / PageTokens];  // in each page of the span
  struct Progress {
    Softmax total;
    Merge merge;
    int first, end;  // what the query sees of the span
  } queries[Q];

  static size_t bytes(int paddedSize) { return sizeof(AttentionScratch) + 2 * Q * paddedSize * sizeof(float); }
};

// 128 halves that a thread sums along: some dimensions of its key, or its dimension of a span's values. They are all
// asked for at once, since each wait for memory costs about a microsecond.
struct Halves {
  static constexpr int Vectors = 16, Count = 8 * Vectors;
  uint4 vectors[Vectors];

  // Past the head's end, its last dimensions stand in.
  TS_DEVICE void loadKey(const CachePlace& place, const Half* head, int first) {
    TS_UNROLL for (int step = 0; step < Vectors; step++) {
      const int dimension = lesser(first + 8 * step, place.paddedSize - 8);
      vectors[step] = *reinterpret_cast<const uint4*>(head + place.key(threadIdx.x % PageTokens, dimension));
    }
  }

  TS_DEVICE void loadValues(const CachePlace& place, const Half* const* heads, int dimension) {
    TS_UNROLL for (int step = 0; step < Vectors; step++) {
      vectors[step] =
          *reinterpret_cast<const uint4*>(heads[8 * step / PageTokens] + place.value(8 * step % PageTokens, dimension));
    }
  }

  // sums[q] += factors[q * stride + k] * half k, one FMA at a time, for each k below about `end` that `takes(q, k)`.
  template <int Q, class Takes>
  TS_DEVICE void accumulate(float (&sums)[Q], const float* factors, int stride, int end, Takes takes) const {
    TS_UNROLL for (int step = 0; step < Vectors; step++) {
      if (8 * step >= end) break;
      const uint32_t words[] = {vectors[step].x, vectors[step].y, vectors[step].z, vectors[step].w};
      TS_UNROLL for (int q = 0; q < Q; q++) {
        float eight[8];
        loadWide(eight, factors + q * stride + 8 * step);
        TS_UNROLL for (int k = 0; k < 8; k++) {
          if (takes(q, 8 * step + k)) sums[q] = fma(eight[k], widenHalf(words[k / 2], k % 2), sums[q]);
        }
      }
    }
  }
};

static_assert(Halves::Count == SpanTokens);

// A position that a query does not see may hold anything, so a weight of zero would not do.
template <int Q>
TS_DEVICE void mixValues(const Halves& values, const AttentionScratch<Q>& shared, float (&mixed)[Q]) {
  int firsts[Q], ends[Q];
  TS_UNROLL for (int q = 0; q < Q; q++) firsts[q] = shared.queries[q].first, ends[q] = shared.queries[q].end;
  if (firsts[Q - 1] == 0 && ends[0] == SpanTokens) {
    values.accumulate(mixed, shared.weights[0], SpanTokens, SpanTokens, [](int, int) { return true; });
  } else {
    values.accumulate(mixed, shared.weights[0], SpanTokens, ends[Q - 1],
                      [&](int q, int at) { return at >= firsts[q] && at < ends[q]; });
  }
}

// Block (x, y, z) takes span x, or all of them; tile y, counted through the key heads; and row z, if a tile starts
// there.
template <int Q>
__global__ __launch_bounds__(SpanTokens,
                             Q == 2 ? 4 : 2) void attend(const __grid_constant__ AttentionArguments arguments) {
  static_assert(Q % 2 == 0 && Q * Lanes <= SpanTokens && PageTokens == Warp);
  allowNextKernel();
  const CachePlace& place = arguments.place;
  const Row row = arguments.rows[blockIdx.z];
  const int perHead = arguments.queriesPerHead, tilesPerHead = (perHead + Q - 1) / Q,
            tileRows = greater(1, Q / perHead);
  const int keyHead = blockIdx.y / tilesPerHead, skipped = blockIdx.y % tilesPerHead * Q,
            heads = lesser(Q, perHead - skipped);
  const QueryTile tile{int(blockIdx.z),
                       keyHead * perHead + skipped,
                       heads,
                       heads * lesser(tileRows, row.restOfRun),
                       arguments.lastVisible(row),
                       arguments.seesBlock ? 0 : 1};
  const int lowest = arguments.firstVisible(tile.firstPosition), highest = tile.position(Q - 1);
  const bool isSplit = arguments.spanResults;
  const int firstSpan = greater(lowest / SpanTokens, isSplit ? blockIdx.x : 0);
  const int lastSpan = lesser(highest / SpanTokens, isSplit ? blockIdx.x : INT32_MAX);
  if (row.placeInRun % tileRows != 0 || firstSpan > lastSpan) return;

  // The page of this thread's position in a span. For one that no query sees, the nearest stands in.
  const auto headIn = [&](int span) -> const Half* {
    const int position = greater(lowest, lesser(highest, span * SpanTokens + threadIdx.x));
    const Half* head = place.page(row.pages, position) + place.head(keyHead);
    if (threadIdx.x % Warp == 0) prefetch(head, place.headHalves() * sizeof(Half));
    return head;
  };
  const Half* nextHead = headIn(firstSpan);
  awaitEarlierKernels();

  Halves halves;
  halves.loadKey(place, nextHead, 0);
  auto& shared = *sharedMemory<AttentionScratch<Q>>();
  float *queries = reinterpret_cast<float*>(&shared + 1), *merged = queries + Q * place.paddedSize;
  for (int dimension = threadIdx.x; dimension < place.paddedSize; dimension += SpanTokens) {
    TS_UNROLL for (int q = 0; q < Q; q++) {
      const float* query = arguments.queries[tile.row(q)] + tile.head(q) * place.size;
      queries[q * place.paddedSize + dimension] = dimension < place.size ? query[dimension] : 0;
    }
  }
  for (int span = firstSpan; span <= lastSpan; span++) {
    const int start = span * SpanTokens, position = start + threadIdx.x;
    const auto isFirstOf = [&](int q) { return isSplit || arguments.firstVisible(tile.position(q)) >= start; };
    const Half* head = nextHead;
    if (span < lastSpan) nextHead = headIn(span + 1);
    __syncthreads();
    if (threadIdx.x % Warp == 0) shared.heads[threadIdx.x / Warp] = head;
    float scores[Q] = {};
    _Pragma("unroll 1") for (int first = 0; first < place.paddedSize; first += Halves::Count) {
      if (first > 0 || span > firstSpan) halves.loadKey(place, head, first);
      halves.accumulate(scores, queries + first, place.paddedSize, place.paddedSize - first,
                        [](int, int) { return true; });
    }
    TS_UNROLL for (int q = 0; q < Q; q++) {
      const bool sees = position <= tile.position(q) && position >= arguments.firstVisible(tile.position(q));
      shared.weights[q][threadIdx.x] = sees ? scores[q] * arguments.scale : -INFINITY;
    }
    __syncthreads();

    halves.loadValues(place, shared.heads, lesser(threadIdx.x, place.valueSize - 1));
    if (const int q = threadIdx.x / Lanes; q < Q) {
      const Softmax softmax = weigh(shared.weights[q]);
      auto& progress = shared.queries[q];
      if (threadIdx.x % Lanes == 0) {
        progress.first = greater(0, arguments.firstVisible(tile.position(q)) - start);
        progress.end = lesser(SpanTokens, tile.position(q) + 1 - start);
        if (isFirstOf(q))
          progress.total = softmax;
        else if (progress.first < progress.end)
          progress.merge = Merge(progress.total, softmax);
      }
    }
    __syncthreads();

    _Pragma("unroll 1") for (int dimension = threadIdx.x; dimension < place.valueSize; dimension += SpanTokens) {
      float mixed[Q] = {};
      if (dimension >= SpanTokens) halves.loadValues(place, shared.heads, dimension);
      mixValues(halves, shared, mixed);
      TS_UNROLL for (int q = 0; q < Q; q++) {
        const auto& progress = shared.queries[q];
        if (q >= tile.count || progress.first >= progress.end) continue;
        float& total = merged[q * place.paddedSize + dimension];
        total = isFirstOf(q) ? mixed[q] : progress.merge(total, mixed[q]);
        if (isSplit) {
          float* result = arguments.spanResult(tile.row(q), tile.head(q), span);
          result[dimension] = total;
          if (dimension == 0) *reinterpret_cast<Softmax*>(result + place.paddedSize) = progress.total;
        } else if (span == tile.position(q) / SpanTokens) {
          arguments.finish(tile.row(q), tile.head(q), dimension, total, progress.total);
        }
      }
    }
  }
}

// Block (x, y) takes query head x of row y.
__global__ __launch_bounds__(SpanTokens) void mergeSpans(const __grid_constant__ AttentionArguments arguments) {
  constexpr int Ahead = 16;
  allowNextKernel();
  const int position = arguments.lastVisible(arguments.rows[blockIdx.y]), padded = arguments.place.paddedSize;
  const int firstSpan = arguments.firstVisible(position) / SpanTokens, lastSpan = position / SpanTokens;
  awaitEarlierKernels();
  for (int dimension = threadIdx.x; dimension < arguments.place.valueSize; dimension += SpanTokens) {
    Softmax total = {};
    float value = 0;
    for (int first = firstSpan; first <= lastSpan; first += Ahead) {
      Softmax softmaxes[Ahead];
      float values[Ahead];
      TS_UNROLL for (int step = 0; step < Ahead; step++) {
        const float* result = arguments.spanResult(blockIdx.y, blockIdx.x, lesser(first + step, lastSpan));
        softmaxes[step] = *reinterpret_cast<const Softmax*>(result + padded), values[step] = result[dimension];
      }
      TS_UNROLL for (int step = 0; step < Ahead; step++) {
        if (first + step == firstSpan)
          total = softmaxes[step], value = values[step];
        else if (first + step <= lastSpan)
          value = Merge(total, softmaxes[step])(value, values[step]);
      }
    }
    arguments.finish(blockIdx.y, blockIdx.x, dimension, value, total);
  }
}

}  // namespace tokenstep::cuda
