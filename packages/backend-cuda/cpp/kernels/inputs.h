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
  TS_UNROLL for (int index = 0; index < Strip; index++) values[index] = first + index < width ? row[first + index] : 0;
}

// The shared memory that prepareRow needs.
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
      TS_UNROLL for (int at = 0; at < Strip; at += 4) {
        const float four[] = {values[at], values[at + 1], values[at + 2], values[at + 3]};
        if (first + at < norm.size) storeWide(copy + first + at, four);
      }
    }
    __syncthreads();
    return measureForNorm(norm, copy, statistics);
  }
};

// For a whole block. Only one of the blocks that prepare the same row `writesNormed`.
template <class Piece>
TS_DEVICE void prepareRow(const Input& input, int row, Piece* pieces, NormScratch& scratch, bool writesNormed) {
  const NormSettings& norm = input.norm;
  const int width = input.buffer.width, end = input.pieces * PieceInputs;
  const NormStatistics statistics = norm.size ? scratch.measure(norm, input.buffer[row]) : NormStatistics{};
  for (int first = threadIdx.x * Strip; first / (Warp * Strip) * (Warp * Strip) < end; first += blockDim.x * Strip) {
    float values[Strip];
    loadStrip(values, input.buffer[row], first, width);
    if (norm.size) {
      float weights[Strip];
      if (norm.weight) loadStrip(weights, norm.weight, first, width);
      TS_UNROLL for (int index = 0; index < Strip; index++) {
        if (first + index >= width) continue;
        values[index] = (values[index] - statistics.mean) * statistics.factor;
        if (norm.weight) values[index] *= weights[index];
        if (norm.bias) values[index] += norm.bias[first + index];
        if (writesNormed) input.normed[row][first + index] = values[index];
      }
    }
    putStrip(first < end ? pieces + first / PieceInputs : nullptr, first % PieceInputs / Strip, values);
  }
}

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
  awaitEarlierKernels();
  Piece* pieces = arguments.pieces + size_t(blockIdx.x) * arguments.input.pieces;
  prepareRow(arguments.input, blockIdx.x, pieces, *sharedMemory<NormScratch>(), true);
}

}  // namespace tokenstep::cuda
