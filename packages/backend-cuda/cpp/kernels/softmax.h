// What the attention kernels share. The recipe is that of the CPU's attention.h.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"
#include "pages.h"

namespace tokenstep::cuda {

struct Softmax {
  float peak, mass;
};

// How a span joins the earlier ones: whichever has the lower peak is scaled down.
struct Merge {
  float totalFactor, spanFactor;

  Merge() = default;
  TS_DEVICE Merge(Softmax& total, Softmax span) {
    const bool isHigher = span.peak > total.peak;
    const float lower = exp(isHigher ? total.peak - span.peak : span.peak - total.peak);
    totalFactor = isHigher ? lower : 1, spanFactor = isHigher ? 1 : lower;
    total = {isHigher ? span.peak : total.peak, total.mass * totalFactor + span.mass * spanFactor};
  }

  TS_DEVICE float operator()(float total, float span) const { return fma(total, totalFactor, span * spanFactor); }
};

struct AttentionArguments {
  const Row* rows;
  Buffer queries, output;
  CachePlace place;
  int queriesPerHead;
  float scale;
  int window;
  bool skipsFirst, seesBlock;
  const float* sinks;  // or null
  // Null unless spans have blocks of their own: [row][query head][span][the mixed values, then a Softmax].
  float* spanResults;
  int spans;

  TS_DEVICE float* spanResult(int row, int queryHead, int span) const {
    return spanResults +
           ((size_t(row) * place.heads * queriesPerHead + queryHead) * spans + span) * (place.paddedSize + 2);
  }
  TS_DEVICE void finish(int row, int queryHead, int dimension, float mixed, Softmax total) const {
    if (sinks) total.mass += exp(sinks[queryHead] - total.peak);
    output[row][queryHead * place.valueSize + dimension] = mixed / total.mass;
  }
  TS_DEVICE int firstVisible(int position) const {
    return greater(int(skipsFirst && position > 0), position - window + 1);
  }
  TS_DEVICE int lastVisible(const Row& row) const { return row.position + (seesBlock ? row.rowsAfter : 0); }
};

// Turns the scores of a span into weights.
TS_DEVICE Softmax weigh(float* scores) {
  float own[SpanTokens / Lanes], peak = -INFINITY, mass = 0;
  float* first = scores + threadIdx.x % Lanes;
  TS_UNROLL for (int step = 0; step < SpanTokens / Lanes; step++) peak = max(own[step] = first[step * Lanes], peak);
  peak = maxLanes(peak);
  TS_UNROLL for (int step = 0; step < SpanTokens / Lanes; step++) mass += first[step * Lanes] = exp(own[step] - peak);
  return {peak, sumLanes(mass)};
}

}  // namespace tokenstep::cuda
