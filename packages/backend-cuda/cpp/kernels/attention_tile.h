// Attention for long runs of rows, which arithmetic limits. The queries of one key head are numbered through the rows
// of a run, and a warp takes eight of them through all their spans. The warps of a block read the same keys and values
// at about the same time, so they find most of them in L1, and need no barrier.
//
//   scores    a thread has the eight queries by four positions, one in each page of the span
//   weights   half a warp for each query, as the recipe's lanes
//   mixing    a thread has the eight queries by `Dimensions` dimensions of the values
#pragma once

#include "kernels/softmax.h"

namespace tokenstep::cuda {

constexpr int WarpQueries = 8, AttentionTileThreads = 128, TileQueries = WarpQueries * AttentionTileThreads / Warp;
constexpr int SpanPages = SpanTokens / PageTokens;

struct AttentionTileArguments {
  static constexpr int MaxRuns = 16;
  AttentionArguments attention;
  struct Run {
    int firstRow, rows, firstTile;
  } runs[MaxRuns];
  int runCount;
};

// A warp's shared memory. The queries follow, as [query][paddedSize], and then the merged values, likewise.
struct alignas(16) WarpScratch {
  float weights[WarpQueries][SpanTokens];
  const Half* heads[SpanPages];  // in each page of the span
  struct Progress {
    Softmax total;
    Merge merge;
    int first, end;  // what the query sees of the span
  } queries[WarpQueries];

  static TS_INLINE int bytes(const CachePlace& place) {
    return sizeof(WarpScratch) + WarpQueries * (place.paddedSize + place.paddedValueSize) * sizeof(float);
  }
};

// sums[q][j] += factors[q * stride + k] * half k of list j, one FMA at a time, for each k of the steps from `first` to
// `end` that `takes(q, k)`. A step is eight halves, at `address(step, j)`. They are asked for a step before their use.
template <int Lists, class Address, class Takes>
TS_DEVICE void accumulateLists(float (&sums)[WarpQueries][Lists], const float* factors, int stride, int first, int end,
                               Address address, Takes takes) {
  uint32_t next[Lists][4];
  const auto load = [&](int step) { TS_UNROLL for (int j = 0; j < Lists; j++) loadWide(next[j], address(step, j)); };
  load(first);
  _Pragma("unroll 1") for (int step = first; step < end; step++) {
    float halves[Lists][8];
    TS_UNROLL for (int index = 0; index < 8 * Lists; index++) {
      halves[index / 8][index % 8] = widenHalf(next[index / 8][index % 8 / 2], index % 2);
    }
    load(lesser(step + 1, end - 1));
    TS_UNROLL for (int q = 0; q < WarpQueries; q++) {
      float eight[8];
      loadWide(eight, factors + q * stride + 8 * step);
      TS_UNROLL for (int k = 0; k < 8; k++) {
        const bool isTaken = takes(q, 8 * step + k);
        TS_UNROLL for (int j = 0; j < Lists; j++) sums[q][j] =
            isTaken ? fma(eight[k], halves[j][k], sums[q][j]) : sums[q][j];
      }
    }
  }
}

// Lane q knows query q of the warp, and the last query stands in for any that are left over.
class WarpAttention {
 public:
  TS_DEVICE WarpAttention(const AttentionArguments& arguments, int firstRow, int firstQuery, int count)
      : arguments_(arguments),
        place_(arguments.place),
        shared_(*reinterpret_cast<WarpScratch*>(sharedMemory<std::byte>() +
                                                threadIdx.x / Warp * WarpScratch::bytes(place_))),
        pages_(arguments.rows[firstRow].pages),
        lane_(threadIdx.x % Warp),
        count_(count) {
    const unsigned query = firstQuery + lesser(lane_, count - 1);
    row_ = firstRow + query / arguments.queriesPerHead;
    head_ = blockIdx.y * arguments.queriesPerHead + query % arguments.queriesPerHead;
    last_ = arguments.lastVisible(arguments.rows[row_]);
    first_ = arguments.firstVisible(last_);
  }

  TS_DEVICE int lowest() const { return ofQuery(first_, 0); }
  TS_DEVICE int highest() const { return ofQuery(last_, WarpQueries - 1); }

  TS_DEVICE void loadQueries() const {
    TS_UNROLL for (int q = 0; q < WarpQueries; q++) {
      const float* query = arguments_.queries[ofQuery(row_, q)] + ofQuery(head_, q) * place_.size;
      _Pragma("unroll 1") for (int dimension = lane_; dimension < place_.paddedSize; dimension += Warp) {
        queries()[q * place_.paddedSize + dimension] = dimension < place_.size ? query[dimension] : 0;
      }
    }
  }

  // The head in page `lane` of a span. For a page that no query sees, the nearest stands in.
  TS_DEVICE const Half* headIn(int span) const {
    const int position = greater(lowest(), lesser(highest(), span * SpanTokens + lane_ % SpanPages * PageTokens));
    return place_.page(pages_, position) + place_.head(blockIdx.y);
  }

  TS_DEVICE void score(int start, const Half* head) const {
    __syncwarp();
    if (lane_ < SpanPages) shared_.heads[lane_] = head;
    if (lane_ < WarpQueries) {
      shared_.queries[lane_].first = greater(0, first_ - start);
      shared_.queries[lane_].end = lesser(SpanTokens, last_ + 1 - start);
    }
    __syncwarp();
    const Half* keys[SpanPages];
    TS_UNROLL for (int page = 0; page < SpanPages; page++) keys[page] = shared_.heads[page] + place_.key(lane_, 0);
    float scores[WarpQueries][SpanPages] = {};
    accumulateLists(
        scores, queries(), place_.paddedSize, 0, place_.paddedSize / 8,
        [&](int step, int page) { return keys[page] + step * 8 * PageTokens; }, [](int, int) { return true; });
    TS_UNROLL for (int q = 0; q < WarpQueries; q++) {
      const int first = shared_.queries[q].first, end = shared_.queries[q].end;
      TS_UNROLL for (int page = 0; page < SpanPages; page++) {
        const int at = page * PageTokens + lane_;
        shared_.weights[q][at] = at >= first && at < end ? scores[q][page] * arguments_.scale : -INFINITY;
      }
    }
    __syncwarp();
  }

  TS_DEVICE void weighScores(int start) const {
    Softmax own = {};
    TS_UNROLL for (int pair = 0; pair < WarpQueries; pair += 2) {
      const Softmax softmax = weigh(shared_.weights[pair + lane_ / Lanes]);
      const Softmax second = {fromLane(softmax.peak, Lanes), fromLane(softmax.mass, Lanes)};
      if (lane_ / 2 == pair / 2) own = lane_ % 2 ? second : softmax;
    }
    if (lane_ < WarpQueries) {
      auto& progress = shared_.queries[lane_];
      if (first_ >= start)
        progress.total = own;
      else if (progress.first < progress.end)
        progress.merge = Merge(progress.total, own);
    }
    __syncwarp();
  }

  // A position that a query does not see may hold anything, so a weight of zero would not do.
  template <int Dimensions>
  TS_DEVICE void mix(int start, int firstDimension) const {
    int offsets[Dimensions];
    TS_UNROLL for (int j = 0; j < Dimensions; j++) {
      offsets[j] = place_.value(0, lesser(firstDimension + j * Warp + lane_, place_.valueSize - 1));
    }
    const auto address = [&](unsigned step, int j) {
      constexpr int Steps = PageTokens / 8;
      return shared_.heads[step / Steps] + (step % Steps * 8 * place_.paddedValueSize + offsets[j]);
    };
    int firsts[WarpQueries], ends[WarpQueries];
    TS_UNROLL for (int q = 0; q < WarpQueries; q++) firsts[q] = shared_.queries[q].first,
                                                    ends[q] = shared_.queries[q].end;
    float mixed[WarpQueries][Dimensions] = {};
    // Every query sees all the positions of the steps up to here.
    const int firstStep = firsts[0] / 8, wholeEnd = firsts[WarpQueries - 1] == 0 ? greater(0, ends[0]) / 8 : firstStep;
    const int end = (ends[WarpQueries - 1] + 7) / 8;
    if (firstStep < wholeEnd)
      accumulateLists(mixed, shared_.weights[0], SpanTokens, firstStep, wholeEnd, address,
                      [](int, int) { return true; });
    if (wholeEnd < end) {
      accumulateLists(mixed, shared_.weights[0], SpanTokens, wholeEnd, end, address,
                      [&](int q, int at) { return at >= firsts[q] && at < ends[q]; });
    }
    TS_UNROLL for (int q = 0; q < WarpQueries; q++) {
      const bool isFirst = ofQuery(first_, q) >= start;
      if (shared_.queries[q].first >= shared_.queries[q].end) continue;
      TS_UNROLL for (int j = 0; j < Dimensions; j++) {
        const int dimension = firstDimension + j * Warp + lane_;
        if (dimension >= place_.valueSize) continue;
        float& total = merged()[q * place_.paddedValueSize + dimension];
        total = isFirst ? mixed[q][j] : shared_.queries[q].merge(total, mixed[q][j]);
      }
    }
  }

  TS_DEVICE void finish() const {
    _Pragma("unroll 1") for (int q = 0; q < count_; q++) {
      const int row = ofQuery(row_, q), head = ofQuery(head_, q);
      for (int dimension = lane_; dimension < place_.valueSize; dimension += Warp)
        arguments_.finish(row, head, dimension, merged()[q * place_.paddedValueSize + dimension],
                          shared_.queries[q].total);
    }
  }

 private:
  static TS_DEVICE int ofQuery(int own, int q) { return __shfl_sync(0xffffffff, own, q); }
  TS_DEVICE float* queries() const { return reinterpret_cast<float*>(&shared_ + 1); }
  TS_DEVICE float* merged() const { return queries() + WarpQueries * place_.paddedSize; }

  const AttentionArguments& arguments_;
  const CachePlace& place_;
  WarpScratch& shared_;
  Half* const* pages_;
  int lane_, count_;
  int row_, head_, first_, last_;  // of this lane's query, and the positions that it sees
};

// Block (x, y) takes tile x, counted through the runs, of key head y.
template <int Dimensions>
__global__ __launch_bounds__(AttentionTileThreads,
                             2) void attendTile(const __grid_constant__ AttentionTileArguments tiles) {
  const AttentionArguments& arguments = tiles.attention;
  int index = tiles.runCount - 1;
  while (int(blockIdx.x) < tiles.runs[index].firstTile) index--;
  const auto& [firstRow, rows, firstTile] = tiles.runs[index];
  const int firstQuery = (blockIdx.x - firstTile) * TileQueries + threadIdx.x / Warp * WarpQueries;
  const int count = lesser(WarpQueries, rows * arguments.queriesPerHead - firstQuery);
  if (count <= 0) return;
  const WarpAttention warp(arguments, firstRow, firstQuery, count);
  const int firstSpan = warp.lowest() / SpanTokens, lastSpan = warp.highest() / SpanTokens;
  const Half* nextHead = warp.headIn(firstSpan);
  awaitEarlierKernels();

  warp.loadQueries();
  for (int span = firstSpan; span <= lastSpan; span++) {
    const Half* head = nextHead;
    nextHead = warp.headIn(span + 1);
    warp.score(span * SpanTokens, head);
    // The tiles of a run keep pace with each other, so a few can ask on behalf of all.
    if (threadIdx.x < SpanPages && (blockIdx.x - firstTile) % 8 == 0)
      prefetch(nextHead, arguments.place.headHalves() * sizeof(Half));
    warp.weighScores(span * SpanTokens);
    _Pragma("unroll 1") for (int first = 0; first < arguments.place.valueSize; first += Dimensions * Warp)
        warp.mix<Dimensions>(span * SpanTokens, first);
  }
  allowNextKernel();
  warp.finish();
}

}  // namespace tokenstep::cuda
