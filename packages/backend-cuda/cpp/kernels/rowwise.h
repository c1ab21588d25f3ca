// Operations in which a row, or a head of one, depends on nothing else.
#pragma once

#include "kernels/blocks.h"
#include "kernels/inputs.h"
#include "recipe/affinity.h"

namespace tokenstep::cuda {

constexpr int RowwiseThreads = 256;

struct EmbedArguments {
  const Row* rows;
  const std::byte* table;
  int format;
  Buffer output;
  bool byPosition, add;
  float scale;
};

template <class Format>
TS_DEVICE float readWeight(const std::byte* matrix, int columns, int row, int column) {
  const std::byte* panel = matrix + size_t(row / PanelRows) * PanelShape::of<Format>(columns).bytes();
  const WordsInMemory<Format> words{panel + column / PieceInputs * PieceLayout<Format>::Bytes, row % PanelRows};
  const int input = column % PieceInputs;
  if constexpr (FloatFormat<Format>) {
    return floatWeight<Format>(words, input);
  } else {
    const QuantizedWeights<Format, WordsInMemory<Format>> weights{words};
    const int code = weights.codes(input / 4) >> input % 4 * 8 & 0xff, group = input / Format::Group;
    const float value = weights.scale(group) * float(code - Format::Zero);
    if constexpr (HasOffset<Format>) return value + weights.offset(group);
    return value;
  }
}

// A thread for each element of row y.
__global__ __launch_bounds__(RowwiseThreads) void embed(const __grid_constant__ EmbedArguments arguments) {
  allowNextKernel();
  const Row& row = arguments.rows[blockIdx.y];
  const int width = arguments.output.width, column = blockIdx.x * RowwiseThreads + threadIdx.x;
  if (column >= width) return;
  float value = 0;
  withFormat(AllFormats{}, arguments.format, [&]<class Format>(Format) {
    value = readWeight<Format>(arguments.table, width, arguments.byPosition ? row.position : row.token, column);
  });
  value *= arguments.scale;
  awaitEarlierKernels();
  float& output = arguments.output[blockIdx.y][column];
  output = arguments.add ? output + value : value;
}

struct NormArguments {
  NormSettings norm;
  Buffer input, output;
  bool add;
};

// Block (x, y) takes head x of row y.
__global__ __launch_bounds__(RowwiseThreads) void normalize(const __grid_constant__ NormArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const NormSettings& norm = arguments.norm;
  const float* input = arguments.input[blockIdx.y] + blockIdx.x * norm.size;
  float* output = arguments.output[blockIdx.y] + blockIdx.x * norm.size;
  const NormStatistics statistics = sharedMemory<NormScratch>()->measure(norm, input);
  for (int index = threadIdx.x; index < norm.size; index += RowwiseThreads) {
    const float value = norm.apply(statistics, input[index], index);
    output[index] = arguments.add ? output[index] + value : value;
  }
}

struct AffinityArguments {
  Buffer query, key, output;
  int headSize;
};

// Block (x, y) is one warp, and takes head x of row y.
__global__ __launch_bounds__(Warp) void affinity(const __grid_constant__ AffinityArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int first = blockIdx.x * arguments.headSize;
  const float *query = arguments.query[blockIdx.y] + first, *key = arguments.key[blockIdx.y] + first;
  float sum = 0;
  for (int index = threadIdx.x % Lanes; index < arguments.headSize; index += Lanes) sum += query[index] * key[index];
  sum = sumLanes(sum);
  if (threadIdx.x == 0) arguments.output[blockIdx.y][blockIdx.x] = affinityOf(sum, arguments.headSize);
}

}  // namespace tokenstep::cuda
