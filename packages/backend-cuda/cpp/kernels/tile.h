// Matrix products for many rows: a block computes a square tile, and goes through the pieces in order.
#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

constexpr int TileSize = 64;

// The results on their way out, so that they are written a whole line at a time. The padding spreads the banks.
using TileSums = float[TileSize][TileSize + 4];

// Neighbouring blocks share their weights, which are then read from memory once. Blocks of slab y take its members.
struct Tile {
  const MatmulArguments& arguments;
  const DeviceProduct& product;
  int firstRow, rows, firstOutput, pieces;  // there may be no rows

  static TS_DEVICE Tile ofBlock(const MatmulArguments& arguments) {
    const Slabbing& slabbing = arguments.slabbing;
    const int rowTiles = gridDim.x / arguments.units,
              rows = slabbing.slabs == 1 ? arguments.rows : slabbing.counts[blockIdx.y];
    const int unit = blockIdx.x / rowTiles, firstRow = blockIdx.x % rowTiles * TileSize;
    const DeviceProduct& product = arguments.productOf(unit);
    return {arguments,
            product,
            firstRow,
            lesser(TileSize, rows - firstRow),
            (unit - product.firstUnit) * TileSize,
            arguments.input.pieces};
  }

  TS_DEVICE int segment(int row) const {
    return arguments.slabbing.slabs == 1 ? firstRow + row
                                         : arguments.slabbing.members[blockIdx.y * BatchRows + firstRow + row];
  }

  // The piece that has one of the tile's outputs. Past the matrix's edge, the last panel stands in.
  template <class Format>
  TS_DEVICE const std::byte* weights(int output, int piece) const {
    const int panel = lesser(firstOutput + output, product.output.width - 1) / PanelRows;
    return product.weights + (product.panelStart(blockIdx.y, panel, pieces) + piece) * PieceLayout<Format>::Bytes;
  }

  template <class Format>
  TS_DEVICE void prefetchAfter(int piece) const {
    constexpr int Ahead = 2;
    if (threadIdx.x < TileSize / PanelRows && piece + Ahead < pieces)
      prefetch(weights<Format>(threadIdx.x * PanelRows, piece + Ahead), PieceLayout<Format>::Bytes);
  }

  // The pieces of one of the tile's rows. Past the edge, the last row stands in.
  template <class Piece>
  TS_DEVICE const Piece* input(int row) const {
    return static_cast<const Piece*>(arguments.prepared) +
           size_t(segment(lesser(row, rows - 1)) / arguments.sharers) * pieces;
  }

  // Several rows at a time, so that their reads of the output and of the gates overlap.
  template <int Threads>
  TS_DEVICE void finish(const TileSums& sums) const {
    constexpr int Apart = Threads / TileSize, AtOnce = 8;
    __syncthreads();
    const int output = threadIdx.x % TileSize;
    for (int first = threadIdx.x / TileSize; first < rows; first += AtOnce * Apart) {
      Destination destinations[AtOnce];
      TS_UNROLL for (int step = 0; step < AtOnce; step++) {
        const int row = first + step * Apart;
        destinations[step] =
            row < rows ? product.destination(blockIdx.y, segment(row), firstOutput + output) : Destination{};
      }
      TS_UNROLL for (int step = 0; step < AtOnce; step++)
          product.finish(destinations[step], sums[first + step * Apart][output]);
    }
  }
};

}  // namespace tokenstep::cuda
