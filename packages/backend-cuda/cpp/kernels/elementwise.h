// The recipes are those of the CPU's elementwise.h. Except in `hadamard`, a thread takes one element of row y.
#pragma once

#include "device_batch.h"
#include "kernels/lanes.h"

namespace tokenstep::cuda {

constexpr int ElementThreads = 256;

// After the earlier kernels, sets each element of `output` to `valueAt(row, column)`, or adds that to it.
template <class Value>
TS_DEVICE void writeElement(Buffer output, bool add, Value valueAt) {
  allowNextKernel();
  awaitEarlierKernels();
  const int row = blockIdx.y, column = blockIdx.x * ElementThreads + threadIdx.x;
  if (column >= output.width) return;
  const float value = valueAt(row, column);
  output[row][column] = add ? output[row][column] + value : value;
}

struct ElementArguments {
  Buffer input, factors, output;  // the factors are a gate, or a mix's weights, whose values are null for a mean
  Activation activation;
  bool add;
  float limit = 0;
};

__global__ void gate(const __grid_constant__ ElementArguments arguments) {
  writeElement(arguments.output, arguments.add, [&](int row, int column) {
    const float factor = arguments.factors[row][arguments.factors.width == 1 ? 0 : column];
    return gated(arguments.activation, arguments.limit, factor, arguments.input[row][column]);
  });
}

__global__ void mix(const __grid_constant__ ElementArguments arguments) {
  writeElement(arguments.output, arguments.add, [&](int row, int column) {
    float sum = 0;
    _Pragma("unroll 8") for (int segment = 0; segment < arguments.factors.width; segment++) {
      const float weight =
          arguments.factors.values ? arguments.factors[row][segment] : 1 / float(arguments.factors.width);
      sum = fma(weight, arguments.input[row][segment * arguments.output.width + column], sum);
    }
    return sum;
  });
}

struct SpreadArguments {
  Buffer input, weights, output;
  float factor;
  bool add;
};

__global__ void spread(const __grid_constant__ SpreadArguments arguments) {
  writeElement(arguments.output, arguments.add, [&](int row, int column) {
    const int width = arguments.input.width;
    return arguments.input[row][column % width] * (arguments.factor * arguments.weights[row][column / width]);
  });
}

struct ScaleArguments {
  const Row* rows;
  Buffer input, output;
  const float* weights;  // or null
  float factor, cap;
  int period;
  bool isPerElement, add;
};

__global__ void scale(const __grid_constant__ ScaleArguments arguments) {
  writeElement(arguments.output, arguments.add, [&](int row, int column) {
    const int index = arguments.period ? arguments.rows[row].position / arguments.period : 0;
    const bool weighsRow = arguments.weights && !arguments.isPerElement;
    float value =
        arguments.input[row][column] * (weighsRow ? arguments.factor * arguments.weights[index] : arguments.factor);
    if (arguments.isPerElement) value *= arguments.weights[column];
    return softCap(value, arguments.cap);
  });
}

// Runs of `count` elements, which start `inputStep` apart in a row of the input and `outputStep` apart in the output.
struct CopyArguments {
  Buffer input, output;
  int runs, count, inputStep, outputStep;
};

__global__ void copyRuns(const __grid_constant__ CopyArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int index = blockIdx.x * ElementThreads + threadIdx.x, run = index / arguments.count;
  if (run >= arguments.runs) return;
  arguments.output[blockIdx.y][run * arguments.outputStep + index % arguments.count] =
      arguments.input[blockIdx.y][run * arguments.inputStep + index % arguments.count];
}

struct HadamardArguments {
  Buffer input, output;
  const float* signs;
  int size;
  bool signsAfter;
};

// Block (x, y) takes the x-th run of `size` elements of row y, in shared memory.
__global__ void hadamard(const __grid_constant__ HadamardArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int size = arguments.size, first = blockIdx.x * size;
  const float *input = arguments.input[blockIdx.y] + first, *signs = arguments.signs + first;
  float* values = sharedMemory<float>();
  for (int index = threadIdx.x; index < size; index += ElementThreads)
    values[index] = arguments.signsAfter ? input[index] : input[index] * signs[index];
  for (int apart = 1; apart < size; apart *= 2) {
    __syncthreads();
    for (int pair = threadIdx.x; pair < size / 2; pair += ElementThreads) {
      const int low = 2 * pair - (pair & (apart - 1));
      const float a = values[low], b = values[low + apart];
      values[low] = a + b, values[low + apart] = a - b;
    }
  }
  __syncthreads();
  const float factor = 1 / sqrtf(float(size));
  for (int index = threadIdx.x; index < size; index += ElementThreads) {
    const float value = values[index] * factor;
    arguments.output[blockIdx.y][first + index] = arguments.signsAfter ? value * signs[index] : value;
  }
}

}  // namespace tokenstep::cuda
