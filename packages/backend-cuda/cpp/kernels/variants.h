// What a row's variant adds to it. variant.h has the arithmetic. A launch serves the rows of a few of a batch's
// variants, which it knows by their slots.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"
#include "recipe/order.h"
#include "variant.h"

namespace tokenstep::cuda {

constexpr int VariantThreads = 256, VariantsPerLaunch = 16, OutputsPerBlock = 4 * VariantThreads;

struct DeviceLowRank {
  const Half* halves;  // null for a variant that leaves the weight alone
  int rank;
  float scale;
};

// Finishes a product whose plain sums an earlier launch has written.
struct LowRankArguments {
  const Row* rows;
  int firstSlot;
  DeviceLowRank changes[2][VariantsPerLaunch];  // to the weight, and to the gate
  Buffer input, sums[2], output;                // without a gate, its sums are null
  const float* bias;
  Activation activation;
  bool add;
};

struct LowRankScratch {
  float pieces[VariantThreads], reduced[2][MaxRank];
};

// Sets `reduced` to scale * (down x). Each thread sums one piece for one rank at a time, and then they are added in
// order.
TS_DEVICE void multiplyDown(const DeviceLowRank& change, const float* input, int width, float* pieces, float* reduced) {
  const int rank = change.rank, items = (width + PieceInputs - 1) / PieceInputs * rank;
  for (int index = threadIdx.x; index < rank; index += VariantThreads) reduced[index] = 0;
  for (int first = 0; first < items; first += VariantThreads) {
    if (const int item = first + threadIdx.x; item < items) {
      const int start = item / rank * PieceInputs, end = lesser(width, start + PieceInputs);
      const Half* down = change.halves + item % rank;
      float sum = 0;
      _Pragma("unroll 8") for (int k = start; k < end; k++) { sum = fma(input[k], widen(down[size_t(k) * rank]), sum); }
      pieces[threadIdx.x] = sum;
    }
    __syncthreads();
    for (int index = threadIdx.x; index < rank; index += VariantThreads) {
      const int count = lesser(VariantThreads, items - first);
      for (int at = (index + rank - first % rank) % rank; at < count; at += rank) reduced[index] += pieces[at];
    }
    __syncthreads();
  }
  for (int index = threadIdx.x; index < rank; index += VariantThreads) reduced[index] *= change.scale;
  __syncthreads();
}

TS_DEVICE float withChange(float sum, const DeviceLowRank& change, const float* reduced, int inputs, int outputs,
                           int output) {
  if (!change.halves) return sum;
  const Half* up = change.halves + size_t(inputs) * change.rank + output;
  float total = 0;
  for (int first = 0; first < change.rank; first += PieceInputs) {
    float piece = 0;
    for (int k = first; k < lesser(change.rank, first + PieceInputs); k++)
      piece = fma(reduced[k], widen(up[size_t(k) * outputs]), piece);
    total += piece;
  }
  return sum + total;
}

// Block (x, y) takes the x-th run of outputs of row y.
__global__ __launch_bounds__(VariantThreads) void addLowRank(const __grid_constant__ LowRankArguments arguments) {
  allowNextKernel();
  const int row = blockIdx.y, slot = arguments.rows[row].variantSlot - arguments.firstSlot;
  awaitEarlierKernels();
  if (slot < 0 || slot >= VariantsPerLaunch) return;

  LowRankScratch& shared = *sharedMemory<LowRankScratch>();
  const int inputs = arguments.input.width, outputs = arguments.output.width;
  for (int side = 0; side < 2; side++) {
    const DeviceLowRank& change = arguments.changes[side][slot];
    if (change.halves) multiplyDown(change, arguments.input[row], inputs, shared.pieces, shared.reduced[side]);
  }
  const int first = blockIdx.x * OutputsPerBlock, end = lesser(outputs, first + OutputsPerBlock);
  for (int column = first + threadIdx.x; column < end; column += VariantThreads) {
    const auto sumOf = [&](int side) {
      return withChange(arguments.sums[side][row][column], arguments.changes[side][slot], shared.reduced[side], inputs,
                        outputs, column);
    };
    float value = sumOf(0);
    if (arguments.bias) value += arguments.bias[column];
    value = arguments.sums[1].values ? activate(arguments.activation, sumOf(1)) * value
                                     : activate(arguments.activation, value);
    float& output = arguments.output[row][column];
    output = arguments.add ? output + value : value;
  }
}

struct SteerArguments {
  const Row* rows;
  int firstSlot;
  const float* vectors[VariantsPerLaunch];  // null for a variant that adds nothing here
  Buffer buffer;
};

// A thread for each element of row y.
__global__ __launch_bounds__(VariantThreads) void addSteering(const __grid_constant__ SteerArguments arguments) {
  allowNextKernel();
  const int slot = arguments.rows[blockIdx.y].variantSlot - arguments.firstSlot;
  const int column = blockIdx.x * VariantThreads + threadIdx.x;
  awaitEarlierKernels();
  if (slot < 0 || slot >= VariantsPerLaunch || !arguments.vectors[slot] || column >= arguments.buffer.width) return;
  arguments.buffer[blockIdx.y][column] += arguments.vectors[slot][column];
}

}  // namespace tokenstep::cuda
