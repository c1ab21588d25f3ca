// The input of a matrix product, normalised if need be, and cut into pieces in the form that the weights take.
#pragma once

#include <type_traits>

#include "kernels/norm.h"
#include "recipe/formats/all.h"

namespace tokenstep::cuda {

struct alignas(16) FloatPiece {
  float values[PieceInputs];
};

// Each block of 32 is scaled so that its largest is 127, and rounded.
struct alignas(16) QuantizedPiece {
  uint32_t quads[PieceInputs / 4];
  float scales[PieceInputs / ActivationBlock];
  uint32_t sums[PieceInputs / ActivationBlock];  // of each block's two halves, as 16 bits each
  uint32_t padding[4];                           // puts eight pieces in a row on different banks of shared memory
};

// From the word that holds both sums of the group's block.
template <int Group>
TS_DEVICE int sumOfGroup(uint32_t pair, int group) {
  const int low = int16_t(pair), high = int32_t(pair) >> 16;
  return Group == 32 ? low + high : group % 2 ? high : low;
}

template <class Format>
using PieceFor = std::conditional_t<FloatFormat<Format>, FloatPiece, QuantizedPiece>;

// A buffer whose rows are cut into equal segments, which are numbered row by row. A plain matmul has one in each row.
struct Segments {
  float* values;
  int width, stride, perRow;

  static Segments of(Buffer buffer, int perRow) {
    return {buffer.values, buffer.width / perRow, buffer.stride, perRow};
  }

  TS_DEVICE float* operator[](int segment) const {
    if (perRow == 1) return values + size_t(segment) * stride;
    return values + size_t(segment / perRow) * stride + segment % perRow * width;
  }
};

struct Input {
  Segments buffer;
  NormSettings norm;
  Segments normed;  // where the norm's result belongs
  int pieces;
};

// A thread holds this many neighbouring inputs.
constexpr int Strip = 16;

// These are for a whole warp, some of whose threads may have no piece.
TS_DEVICE void putStrip(FloatPiece* piece, int strip, const float (&values)[Strip]) {
  if (piece) storeWide(piece->values + strip * Strip, values);
}

TS_DEVICE void putStrip(QuantizedPiece* piece, int strip, const float (&values)[Strip]) {
  static_assert(ActivationBlock == 2 * Strip);
  // Compared as integers, a NaN is the largest, and reaches the output through the scale.
  int magnitude = 0;
  TS_UNROLL for (float value : values) magnitude = greater(magnitude, toBits(value) & 0x7fffffff);
  const float largest = fromBits(greater(magnitude, fromLane(magnitude, 1)));

  const float factor = largest > 0x1p-100f ? 127 / largest : 0;
  uint32_t quads[Strip / 4] = {};
  TS_UNROLL for (int index = 0; index < Strip; index++) {
    quads[index / 4] |= (toBits(values[index] * factor + Rounder) & 0xff) << index % 4 * 8;
  }
  int sum = 0;
  TS_UNROLL for (uint32_t quad : quads) sum = dotQuad(0x01010101, quad, sum);
  const uint32_t pair = uint16_t(sum) | uint32_t(fromLane(sum, 1)) << 16;
  if (!piece) return;
  storeWide(piece->quads + strip * Strip / 4, quads);
  if (strip % 2 == 0) piece->scales[strip / 2] = largest / 127, piece->sums[strip / 2] = pair;
}

// Zeros stand for what is past the end.
TS_DEVICE void loadStrip(float (&values)[Strip], const float* row, int first, int width) {
  if (first + Strip <= width && reinterpret_cast<uintptr_t>(row) % 16 == 0) return loadWide(values, row + first);
  TS_UNROLL for (float& value : values) value = 0;
  if (first >= width) return;
  TS_UNROLL for (int index = 0; index < Strip; index++) {
    if (first + index < width) values[index] = row[first + index];
  }
}

// `row` is a multiple of 16 bytes.
TS_DEVICE void storeStrip(float* row, int first, int width, const float (&values)[Strip]) {
  if (first + Strip <= width) return storeWide(row + first, values);
  TS_UNROLL for (int index = 0; index < Strip; index++) {
    if (first + index < width) row[first + index] = values[index];
  }
}

// The shared memory that a norm needs.
struct alignas(16) NormScratch {
  static constexpr int Capacity = 6144;
  alignas(16) NormStatistics statistics;

  static size_t bytes(const NormSettings& norm) {
    return sizeof(NormScratch) + (norm.size <= Capacity ? (norm.size + 3) / 4 * 16 : 0);
  }

  // A row is summed from shared memory if it fits, since only 16 threads read it.
  TS_DEVICE NormStatistics measure(const NormSettings& norm, const float* row) {
    if (norm.size > Capacity) return measureForNorm(norm, row, statistics);
    float* copy = reinterpret_cast<float*>(this + 1);
    for (int first = threadIdx.x * Strip; first < norm.size; first += blockDim.x * Strip) {
      float values[Strip];
      loadStrip(values, row, first, norm.size);
      storeStrip(copy, first, norm.size, values);
    }
    __syncthreads();
    return measureForNorm(norm, copy, statistics);
  }
};

// Prepares one row, with a whole block. Each read of memory that must wait for another costs about a microsecond, so
// everything is asked for a turn before it is used, and the norm's first weights before the input exists.
struct RowPreparer {
  const Input& input;
  float weights[Strip] = {};

  TS_DEVICE explicit RowPreparer(const Input& input) : input(input) { loadWeights(threadIdx.x * Strip); }

  TS_DEVICE void loadWeights(int first) {
    if (input.norm.weight) loadStrip(weights, input.norm.weight, first, input.buffer.width);
  }

  TS_DEVICE void normalize(float (&values)[Strip], int first, NormStatistics statistics) const {
    const NormSettings& norm = input.norm;
    TS_UNROLL for (int index = 0; index < Strip; index++) {
      const float value = (values[index] - statistics.mean) * statistics.factor * (norm.weight ? weights[index] : 1);
      values[index] = first + index < norm.size ? value : 0;
    }
    if (!norm.bias) return;
    float biases[Strip];
    loadStrip(biases, norm.bias, first, norm.size);
    TS_UNROLL for (int index = 0; index < Strip; index++) values[index] += biases[index];
  }

  // Only one of the blocks that prepare the same row `writesNormed`.
  template <class Piece>
  TS_DEVICE void prepare(int row, Piece* pieces, NormScratch& scratch, bool writesNormed) {
    const float* source = input.buffer[row];
    const int width = input.buffer.width, end = input.pieces * PieceInputs, turn = blockDim.x * Strip;
    float values[Strip], next[Strip];
    loadStrip(next, source, threadIdx.x * Strip, width);
    const NormStatistics statistics = input.norm.size ? scratch.measure(input.norm, source) : NormStatistics{};
    for (int first = threadIdx.x * Strip; first / (Warp * Strip) * (Warp * Strip) < end; first += turn) {
      TS_UNROLL for (int index = 0; index < Strip; index++) values[index] = next[index];
      loadStrip(next, source, first + turn, width);
      if (input.norm.size) {
        normalize(values, first, statistics);
        loadWeights(first + turn);
        if (writesNormed) storeStrip(input.normed[row], first, width, values);
      }
      putStrip(first < end ? pieces + first / PieceInputs : nullptr, first % PieceInputs / Strip, values);
    }
  }
};

template <class Piece>
struct PrepareArguments {
  Input input;
  Piece* pieces;  // [row][piece]
};

constexpr int PrepareThreads = 256;

// A block for each row.
template <class Piece>
__global__ __launch_bounds__(PrepareThreads) void prepareRows(
    const __grid_constant__ PrepareArguments<Piece> arguments) {
  allowNextKernel();
  RowPreparer preparer(arguments.input);
  awaitEarlierKernels();
  Piece* pieces = arguments.pieces + size_t(blockIdx.x) * arguments.input.pieces;
  preparer.prepare(blockIdx.x, pieces, *sharedMemory<NormScratch>(), true);
}

}  // namespace tokenstep::cuda
