// A piece of the tile's weights is unpacked to signed bytes in shared memory, whatever its format. The tensor cores
// give each group's integer dot product, and the recipe's float steps follow in registers.
#pragma once

#include "kernels/tile.h"

namespace tokenstep::cuda {

template <int Group, bool Offsets>
struct alignas(16) QuantizedTile {
  static constexpr int Groups = PieceInputs / Group, Quads = Group / 4;
  uint32_t codes[TileSize][PieceInputs / 4 + 4];
  QuantizedPiece inputs[TileSize];
  float scales[Groups][TileSize], offsets[Offsets ? Groups : 1][TileSize];

  // Two threads unpack an output, one for each `Part`.
  template <class Format, int Part>
  TS_DEVICE void unpack(const std::byte* piece, int output) {
    const QuantizedWeights<Format, WordsInRegisters<Format>> weights{{piece, output % PanelRows}};
    TS_UNROLL for (int group = Part * Groups / 2; group < (Part + 1) * Groups / 2; group++) {
      uint32_t quads[Quads];
      TS_UNROLL for (int quad = 0; quad < Quads; quad++) {
        quads[quad] = (weights.codes(group * Quads + quad) + (128u - Format::Zero) * 0x01010101) ^ 0x80808080;
      }
      storeWide(codes[output] + group * Quads, quads);
      scales[group][output] = weights.scale(group);
      if constexpr (Offsets) offsets[group][output] = weights.offset(group);
    }
  }

  TS_DEVICE void load(const Tile& tile, const QuantizedPiece* input, int piece) {
    // Two threads copy a row's input as well. All the loads are under way before the first store waits for one.
    constexpr int Vectors = offsetof(QuantizedPiece, padding) / 16 / 2;
    const auto* from = reinterpret_cast<const uint4*>(input + piece);
    uint4 copy[Vectors];
    TS_UNROLL for (int index = 0; index < Vectors; index++) copy[index] = from[2 * index + threadIdx.x % 2];

    withFormat(AllFormats{}, tile.arguments.format, [&]<class Format>(Format) {
      if constexpr (!FloatFormat<Format>) {
        if constexpr (Format::Group == Group && HasOffset<Format> == Offsets) {
          const int output = threadIdx.x % TileSize;
          const std::byte* weights = tile.weights<Format>(output, piece);
          tile.prefetchAfter<Format>(piece);
          threadIdx.x < TileSize ? unpack<Format, 0>(weights, output) : unpack<Format, 1>(weights, output);
        }
      }
    });
    auto* to = reinterpret_cast<uint4*>(inputs + threadIdx.x / 2);
    TS_UNROLL for (int index = 0; index < Vectors; index++) to[2 * index + threadIdx.x % 2] = copy[index];
  }
};

// A warp has 32 outputs of 32 rows, as 2 by 4 products of fragments, and a thread has four sums of each product.
struct WarpTile {
  int firstOutput, firstRow, lane;

  TS_DEVICE int output(int m, int sum) const { return firstOutput + 16 * m + sum / 2 * 8 + lane / 4; }
  TS_DEVICE int row(int n, int sum) const { return firstRow + 8 * n + lane % 4 * 2 + sum % 2; }
};

template <class Body>
TS_DEVICE void forEachSum(Body body) {
  TS_UNROLL for (int index = 0; index < 32; index++) body(index / 16, index / 4 % 4, index % 4);
}

// Adds the 32 inputs of one block of the activations, which are one or two groups.
template <int Group, bool Offsets>
TS_DEVICE void addBlock(const QuantizedTile<Group, Offsets>& shared, WarpTile warp, int block,
                        float (&piece)[2][4][4]) {
  const int lane = warp.lane;
  uint32_t weights[2][4], inputs[2][4];
  TS_UNROLL for (int half = 0; half < 2; half++) {
    loadFragments(weights[half], &shared.codes[warp.firstOutput + 16 * half + lane % 16][8 * block + lane / 16 * 4]);
    const QuantizedPiece& input = shared.inputs[warp.firstRow + 16 * half + lane / 16 * 8 + lane % 8];
    loadFragments(inputs[half], &input.quads[8 * block + lane / 8 % 2 * 4]);
  }
  TS_UNROLL for (int part = 0; part < ActivationBlock / Group; part++) {
    const int group = block * ActivationBlock / Group + part;
    TS_UNROLL for (int product = 0; product < 8; product++) {
      const int m = product / 4, n = product % 4;
      const uint32_t* other = inputs[n / 2] + n % 2 * 2;
      // Summed on top of Rounder's bits, a dot product becomes a float by one subtraction, and not a slow conversion.
      const int start = std::bit_cast<int>(float(Rounder));
      int dots[4] = {start, start, start, start};
      if constexpr (Group == 32) {
        multiplyFragments(dots, weights[m], other[0], other[1]);
      } else {
        multiplyFragments(dots, weights[m][2 * part], weights[m][2 * part + 1], other[part]);
      }
      TS_UNROLL for (int sum = 0; sum < 4; sum++) {
        const QuantizedPiece& input = shared.inputs[warp.row(n, sum)];
        const int output = warp.output(m, sum);
        const float scale = input.scales[block];
        float& total = piece[m][n][sum];
        total = fma(fromBits(dots[sum]) - Rounder, shared.scales[group][output] * scale, total);
        if constexpr (Offsets)
          total = fma(shared.offsets[group][output], scale * float(sumOfGroup<Group>(input.sums[block], part)), total);
      }
    }
  }
}

template <int Group, bool Offsets>
__global__ __launch_bounds__(TileThreads,
                             2) void multiplyQuantizedTile(const __grid_constant__ MatmulArguments arguments) {
  awaitEarlierKernels();
  auto& shared = *sharedMemory<QuantizedTile<Group, Offsets>>();
  const Tile tile = Tile::ofBlock(arguments);
  if (tile.rows <= 0) return;
  const auto* input = tile.input<QuantizedPiece>(threadIdx.x / 2);
  const WarpTile warp{int(threadIdx.x / Warp % 2 * 32), int(threadIdx.x / Warp / 2 * 32), int(threadIdx.x % Warp)};
  float totals[2][4][4] = {};
  for (int index = 0; index < tile.pieces; index++) {
    shared.load(tile, input, index);
    __syncthreads();
    if (warp.firstRow < tile.rows) {
      float piece[2][4][4] = {};
      _Pragma("unroll 2") for (int block = 0; block < PieceInputs / ActivationBlock; block++)
          addBlock(shared, warp, block, piece);
      forEachSum([&](int m, int n, int sum) { totals[m][n][sum] += piece[m][n][sum]; });
    }
    __syncthreads();
  }
  allowNextKernel();
  TileSums& sums = *sharedMemory<TileSums>();
  forEachSum([&](int m, int n, int sum) { sums[warp.row(n, sum)][warp.output(m, sum)] = totals[m][n][sum]; });
  tile.finish(sums);
}

}  // namespace tokenstep::cuda
