// The recipe is that of the CPU's bidirectional.h. A block takes one head of a few neighbouring rows of one text, and
// goes through the text's spans as attention.h does. Keys and values are read from their buffers.
#pragma once

#include "kernels/attention.h"

namespace tokenstep::cuda {

// As many as give each its half a warp for the softmax.
constexpr int TextQueries = SpanTokens / Lanes;

struct BidirectionalArguments {
  const Row* rows;
  Buffer queries, keys, values, output;
  int headSize;
  float scale;
};

// Two arrays of [TextQueries][headSize] follow: the queries, and the merged values.
struct alignas(16) BidirectionalScratch {
  float weights[TextQueries][SpanTokens];
  Softmax totals[TextQueries];
  Merge merges[TextQueries];

  static size_t bytes(int headSize) {
    return sizeof(BidirectionalScratch) + 2 * TextQueries * headSize * sizeof(float);
  }
};

// Block (x, y) takes head y of the rows from x, if a tile starts there. A text is one run of rows.
__global__ __launch_bounds__(SpanTokens, 2) void attendText(const __grid_constant__ BidirectionalArguments arguments) {
  allowNextKernel();
  const Row row = arguments.rows[blockIdx.x];
  if (row.placeInRun % TextQueries != 0) return;
  const int firstRow = blockIdx.x - row.placeInRun, length = row.placeInRun + row.restOfRun;
  const int size = arguments.headSize, column = blockIdx.y * size, count = lesser(TextQueries, row.restOfRun);
  awaitEarlierKernels();

  auto& shared = *sharedMemory<BidirectionalScratch>();
  float *queries = reinterpret_cast<float*>(&shared + 1), *merged = queries + TextQueries * size;
  // The last query stands in for any that are left over.
  for (int index = threadIdx.x; index < TextQueries * size; index += SpanTokens)
    queries[index] = arguments.queries[blockIdx.x + lesser(index / size, count - 1)][column + index % size];

  for (int start = 0; start < length; start += SpanTokens) {
    const int spanRows = lesser(SpanTokens, length - start);
    const bool hasKey = int(threadIdx.x) < spanRows;
    __syncthreads();
    float scores[TextQueries] = {};
    if (hasKey) {
      const float* key = arguments.keys[firstRow + start + threadIdx.x] + column;
      for (int dimension = 0; dimension < size; dimension++) {
        const float element = key[dimension];
        TS_UNROLL for (int q = 0; q < TextQueries; q++) scores[q] =
            fma(queries[q * size + dimension], element, scores[q]);
      }
    }
    TS_UNROLL for (int q = 0; q < TextQueries; q++) {
      shared.weights[q][threadIdx.x] = hasKey ? scores[q] * arguments.scale : -INFINITY;
    }
    __syncthreads();

    const int own = threadIdx.x / Lanes;
    const Softmax softmax = weigh(shared.weights[own]);
    if (threadIdx.x % Lanes == 0) {
      if (start == 0)
        shared.totals[own] = softmax;
      else
        shared.merges[own] = Merge(shared.totals[own], softmax);
    }
    __syncthreads();

    for (int index = threadIdx.x; index < count * size; index += SpanTokens) {
      const int q = index / size, dimension = column + index % size;
      float mixed = 0;
      for (int step = 0; step < spanRows; step++)
        mixed = fma(shared.weights[q][step], arguments.values[firstRow + start + step][dimension], mixed);
      merged[index] = start == 0 ? mixed : shared.merges[q](merged[index], mixed);
      if (start + spanRows == length)
        arguments.output[blockIdx.x + q][dimension] = merged[index] / shared.totals[q].mass;
    }
  }
}

}  // namespace tokenstep::cuda
