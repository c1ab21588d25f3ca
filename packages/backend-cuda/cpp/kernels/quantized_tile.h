// Tiles of 64 by 64. A piece of the tile's weights is unpacked to signed bytes in shared memory, whatever its format.
// The tensor cores give each group's integer dot product, and the recipe's float steps follow in registers.
#pragma once

#include "kernels/tile.h"

namespace tokenstep::cuda {

constexpr int QuantizedTileThreads = 256, TileParts = QuantizedTileThreads / TileSize;

template <int Group, bool Offsets>
struct alignas(16) QuantizedTile {
  static constexpr int Groups = PieceInputs / Group, Quads = Group / 4;
  uint32_t codes[TileSize][PieceInputs / 4 + 4];
  QuantizedPiece inputs[TileSize];
  float scales[Groups][TileSize], offsets[Offsets ? Groups : 1][TileSize];

  // Each of an output's threads unpacks one part of the piece. A whole warp has the same.
  template <class Format, int Part = 0>
  TS_DEVICE void unpack(PieceSpan piece, int output) {
    if constexpr (Part + 1 < TileParts) {
      if (threadIdx.x / TileSize > Part) return unpack<Format, Part + 1>(piece, output);
    }
    const QuantizedWeights<Format, WordsInRegisters<Format>> weights{{piece, output % PanelRows}};
    TS_UNROLL for (int group = Part * Groups / TileParts; group < (Part + 1) * Groups / TileParts; group++) {
      uint32_t quads[Quads];
      TS_UNROLL for (int quad = 0; quad < Quads; quad++) {
        quads[quad] = (weights.codes(group * Quads + quad) + (128u - Format::Zero) * 0x01010101) ^ 0x80808080;
      }
      storeWide(codes[output] + group * Quads, quads);
      scales[group][output] = weights.scale(group);
      if constexpr (Offsets) offsets[group][output] = weights.offset(group);
    }
  }

  TS_DEVICE void loadWeights(const Tile& tile, const std::byte* panel, int piece) {
    const PanelShape& shape = tile.arguments.panel;
    if (threadIdx.x < TileSize && threadIdx.x % PanelRows == 0) tile.prefetchPieces(panel, piece + 2, 1);
    withFormat(AllFormats{}, tile.arguments.format, [&]<class Format>(Format) {
      if constexpr (!FloatFormat<Format>) {
        if constexpr (Format::Group == Group && HasOffset<Format> == Offsets) {
          unpack<Format>({panel + piece * PieceLayout<Format>::Bytes, shape.bytesOf(piece)}, threadIdx.x % TileSize);
        }
      }
    });
  }
};

// A thread's share of a row's piece, on its way to shared memory. It is read while the piece before is multiplied.
struct InputShare {
  static constexpr int Vectors = offsetof(QuantizedPiece, padding) / sizeof(uint4) / TileParts;
  uint4 vectors[Vectors];

  TS_DEVICE void read(const QuantizedPiece* piece) {
    TS_UNROLL for (int index = 0; index < Vectors; index++) vectors[index] =
        reinterpret_cast<const uint4*>(piece)[index * TileParts + threadIdx.x % TileParts];
  }

  TS_DEVICE void write(QuantizedPiece* piece) const {
    TS_UNROLL for (int index = 0; index < Vectors; index++) reinterpret_cast<uint4*>(
        piece)[index * TileParts + threadIdx.x % TileParts] = vectors[index];
  }
};

// A warp has 32 outputs of 16 rows, as 2 by 2 products of fragments, and a thread has four sums of each product.
struct WarpTile {
  int firstOutput, firstRow, lane;

  TS_DEVICE int output(int m, int sum) const { return firstOutput + 16 * m + sum / 2 * 8 + lane / 4; }
  TS_DEVICE int row(int n, int sum) const { return firstRow + 8 * n + lane % 4 * 2 + sum % 2; }
};

template <class Body>
TS_DEVICE void forEachSum(Body body) {
  TS_UNROLL for (int index = 0; index < 16; index++) body(index / 8, index / 4 % 2, index % 4);
}

// Adds the 32 inputs of one block of the activations, which are one or two groups.
template <int Group, bool Offsets>
TS_DEVICE void addBlock(const QuantizedTile<Group, Offsets>& shared, WarpTile warp, int block,
                        float (&piece)[2][2][4]) {
  const int lane = warp.lane;
  uint32_t weights[2][4], inputs[4];
  TS_UNROLL for (int m = 0; m < 2; m++) {
    loadFragments(weights[m], &shared.codes[warp.firstOutput + 16 * m + lane % 16][8 * block + lane / 16 * 4]);
  }
  loadFragments(inputs, &shared.inputs[warp.firstRow + lane / 16 * 8 + lane % 8].quads[8 * block + lane / 8 % 2 * 4]);
  TS_UNROLL for (int part = 0; part < ActivationBlock / Group; part++) {
    const int group = block * ActivationBlock / Group + part;
    TS_UNROLL for (int product = 0; product < 4; product++) {
      const int m = product / 2, n = product % 2;
      const uint32_t* other = inputs + 2 * n;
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
__global__ __launch_bounds__(QuantizedTileThreads,
                             2) void multiplyQuantizedTile(const __grid_constant__ MatmulArguments arguments) {
  awaitEarlierKernels();
  auto& shared = *sharedMemory<QuantizedTile<Group, Offsets>>();
  const Tile tile = Tile::ofBlock(arguments, TileSize, TilePanels);
  if (tile.rows <= 0) return;
  const auto* input = tile.input<QuantizedPiece>(threadIdx.x / TileParts);
  const std::byte* panel = tile.panel(threadIdx.x % TileSize / PanelRows);
  const int pieces = arguments.panel.pieces;
  InputShare share;
  share.read(input);
  const WarpTile warp{int(threadIdx.x / Warp % 2 * 32), int(threadIdx.x / Warp / 2 * 16), int(threadIdx.x % Warp)};
  float totals[2][2][4] = {};
  for (int index = 0; index < pieces; index++) {
    share.write(shared.inputs + threadIdx.x / TileParts);
    shared.loadWeights(tile, panel, index);
    if (index + 1 < pieces) share.read(input + index + 1);
    __syncthreads();
    if (warp.firstRow < tile.rows) {
      float piece[2][2][4] = {};
      _Pragma("unroll(Group / 16)") for (int block = 0; block < PieceInputs / ActivationBlock; block++)
          addBlock(shared, warp, block, piece);
      forEachSum([&](int m, int n, int sum) { totals[m][n][sum] += piece[m][n][sum]; });
    }
    __syncthreads();
  }
  allowNextKernel();
  float* sums = sharedMemory<float>();
  const int stride = Tile::sumsStride(TilePanels);
  forEachSum([&](int m, int n, int sum) { sums[warp.row(n, sum) * stride + warp.output(m, sum)] = totals[m][n][sum]; });
  tile.finish(sums, stride);
}

}  // namespace tokenstep::cuda
