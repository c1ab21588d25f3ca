// Matrix products for many rows: a block computes a tile of them, and goes through the pieces in order.
#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

// Of the tiles that have one size: as many rows as outputs.
constexpr int TileSize = 64, TilePanels = TileSize / PanelRows;

// Neighbouring blocks share their weights, which are then read from memory once. Blocks of slab y take its members. If
// the product has weights for a gate, the second half of a tile's panels are the gate's.
struct Tile {
  const MatmulArguments& arguments;
  const DeviceProduct& product;
  int firstRow, rows, firstOutput, outputs;  // there may be no rows

  static TS_DEVICE Tile ofBlock(const MatmulArguments& arguments, int tileRows, int panels) {
    const Slabbing& slabbing = arguments.slabbing;
    const int rowTiles = gridDim.x / arguments.units,
              rows = slabbing.slabs == 1 ? arguments.rows : slabbing.counts[blockIdx.y];
    const int unit = blockIdx.x / rowTiles, firstRow = blockIdx.x % rowTiles * tileRows;
    const DeviceProduct& product = arguments.productOf(unit);
    const int outputs = panels * PanelRows / (product.gateWeights ? 2 : 1);
    return {arguments, product, firstRow, lesser(tileRows, rows - firstRow), (unit - product.firstUnit) * outputs,
            outputs};
  }

  TS_DEVICE int segment(int row) const {
    return arguments.slabbing.slabs == 1 ? firstRow + row
                                         : arguments.slabbing.members[blockIdx.y * BatchRows + firstRow + row];
  }

  // Past the matrix's edge, the last panel stands in.
  TS_DEVICE const std::byte* panel(int index) const {
    const bool ofGate = index * PanelRows >= outputs;
    const int output = lesser(firstOutput + index * PanelRows - (ofGate ? outputs : 0), product.output.width - 1);
    return product.panel(blockIdx.y, output / PanelRows, ofGate, arguments.panel);
  }

  // Asks for those of some pieces of a panel that exist.
  TS_DEVICE void prefetchPieces(const std::byte* panel, int first, int count) const {
    const PanelShape& shape = arguments.panel;
    const int start = first * shape.pieceBytes, bytes = lesser(count * shape.pieceBytes, shape.bytes() - start);
    if (bytes > 0) prefetch(panel + start, bytes);
  }

  // The pieces of one of the tile's rows. Past the edge, the last row stands in.
  template <class Piece>
  TS_DEVICE const Piece* input(int row) const {
    return static_cast<const Piece*>(arguments.prepared) +
           size_t(segment(lesser(row, rows - 1)) / arguments.sharers) * arguments.panel.pieces;
  }

  // The results pass through shared memory, so that they are written a whole line at a time. The padding of their rows
  // spreads the banks.
  static TS_INLINE int sumsStride(int panels) { return panels * PanelRows + 4; }

  // Several rows at a time, so that their reads of the output and of the gates overlap.
  TS_DEVICE void finish(const float* sums, int stride) const {
    constexpr int AtOnce = 8;
    const int apart = blockDim.x / outputs, output = threadIdx.x % outputs;
    const Column column = product.column(blockIdx.y, firstOutput + output);
    __syncthreads();
    for (int first = threadIdx.x / outputs; first < rows; first += AtOnce * apart) {
      Destination destinations[AtOnce];
      TS_UNROLL for (int step = 0; step < AtOnce; step++) {
        const int row = first + step * apart;
        destinations[step] = row < rows ? product.destination(segment(row), firstOutput + output) : Destination{};
      }
      TS_UNROLL for (int step = 0; step < AtOnce; step++) {
        if (!destinations[step].output) break;
        const float* sum = sums + (first + step * apart) * stride + output;
        if (product.gateWeights) destinations[step].gate = sum[outputs];
        product.finish(column, destinations[step], *sum);
      }
    }
  }
};

}  // namespace tokenstep::cuda
