// Float weights need one FMA for each input, in order, which rules out the tensor cores.
#pragma once

#include "kernels/tile.h"

namespace tokenstep::cuda {

constexpr int FloatTileThreads = 128;

// A slice of a piece, widened.
struct alignas(16) FloatTile {
  static constexpr int Inputs = 64;
  float weights[Inputs][TileSize], inputs[TileSize][Inputs + 4];

  // Two threads load each output, and two each row.
  template <class Format>
  TS_DEVICE void load(PieceSpan ownWeights, const FloatPiece& input, int first) {
    constexpr int Share = Inputs / 2;
    const int output = threadIdx.x % TileSize, start = threadIdx.x / TileSize * Share;
    const WordsInRegisters<Format, Share * Format::Bytes / 4> words(ownWeights, output % PanelRows,
                                                                    (first + start) * Format::Bytes / 4);
    const int row = threadIdx.x / 2, offset = threadIdx.x % 2 * Share;
    float values[Share];
    loadWide(values, input.values + first + offset);
    TS_UNROLL for (int index = 0; index < Share; index++) weights[start + index][output] =
        floatWeight<Format>(words, index);
    storeWide(inputs[row] + offset, values);
  }
};

// A thread has 4 outputs of 8 rows.
template <class Format>
__global__ __launch_bounds__(FloatTileThreads,
                             2) void multiplyFloatTile(const __grid_constant__ MatmulArguments arguments) {
  awaitEarlierKernels();
  FloatTile& shared = *sharedMemory<FloatTile>();
  const Tile tile = Tile::ofBlock(arguments, TileSize, TilePanels);
  if (tile.rows <= 0) return;
  const auto* own = tile.input<FloatPiece>(threadIdx.x / 2);
  const std::byte* panel = tile.panel(threadIdx.x % TileSize / PanelRows);
  const PanelShape& shape = arguments.panel;
  const int firstOutput = threadIdx.x % 16 * 4, firstRow = threadIdx.x / 16 * 8;
  float totals[8][4] = {};
  for (int index = 0; index < shape.pieces; index++) {
    float piece[8][4] = {};
    if (threadIdx.x < TileSize && threadIdx.x % PanelRows == 0) tile.prefetchPieces(panel, index + 2, 1);
    const int inputs = lesser(PieceInputs, arguments.input.buffer.width - index * PieceInputs);
    for (int first = 0; first < inputs; first += FloatTile::Inputs) {
      shared.load<Format>({panel + index * shape.pieceBytes, shape.bytesOf(index)}, own[index], first);
      __syncthreads();
      _Pragma("unroll 2") for (int input = 0; input < FloatTile::Inputs && firstRow < tile.rows; input += 4) {
        float weights[4][4], values[4];
        TS_UNROLL for (int k = 0; k < 4; k++) loadWide(weights[k], shared.weights[input + k] + firstOutput);
        TS_UNROLL for (int r = 0; r < 8; r++) {
          loadWide(values, shared.inputs[firstRow + r] + input);
          TS_UNROLL for (int step = 0; step < 16; step++) {
            piece[r][step % 4] = fma(values[step / 4], weights[step / 4][step % 4], piece[r][step % 4]);
          }
        }
      }
      __syncthreads();
    }
    TS_UNROLL for (int sum = 0; sum < 32; sum++) totals[sum / 4][sum % 4] += piece[sum / 4][sum % 4];
  }
  allowNextKernel();
  float* sums = sharedMemory<float>();
  const int stride = Tile::sumsStride(TilePanels);
  TS_UNROLL for (int r = 0; r < 8; r++) storeWide(sums + (firstRow + r) * stride + firstOutput, totals[r]);
  tile.finish(sums, stride);
}

}  // namespace tokenstep::cuda
