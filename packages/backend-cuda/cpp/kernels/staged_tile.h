// Products of quantised weights and several rows, as a Tiling shares them out. The weights go to shared memory as they
// are, so only the innermost loop knows their format.
#pragma once

#include "kernels/fragments.h"
#include "kernels/tile.h"

namespace tokenstep::cuda {

// Where things start in a block's shared memory. In the end the tile's results take the place of all of it.
//
//   | the address of each panel, and of each row's pieces | the sums that warps hand over | stage 0 | stage 1 | ...
//   stage   | weights: [piece][panel] | inputs: [piece][row] |
struct TileMemory {
  int handedOver, stages, inputsInStage, stageBytes, bytes;

  TS_INLINE TileMemory(const Tiling& tiling, int pieceBytes) {
    handedOver = (tiling.panels() + tiling.rows()) * sizeof(void*);
    stages = handedOver + (tiling.pieceWarps - 1) * tiling.rows() * tiling.panels() * PanelRows * sizeof(float);
    inputsInStage = tiling.pieceWarps * tiling.panels() * pieceBytes;
    stageBytes = inputsInStage + tiling.pieceWarps * tiling.rows() * sizeof(QuantizedPiece);
    const int resultBytes = tiling.rows() * Tile::sumsStride(tiling.panels()) * sizeof(float);
    bytes = stages + tiling.stages * stageBytes;
    if (bytes < resultBytes) bytes = resultBytes;
  }
};

// Brings the pieces of each turn to a stage, and asks for the weights of later turns to be brought to L2.
struct StageFiller {
  const Tile& tile;
  const Tiling& tiling;
  const TileMemory& memory;

  TS_DEVICE const std::byte** panels() const { return sharedMemory<const std::byte*>(); }
  TS_DEVICE const QuantizedPiece** rows() const { return sharedMemory<const QuantizedPiece*>() + tiling.panels(); }
  TS_DEVICE std::byte* stage(int index) const {
    return sharedMemory<std::byte>() + memory.stages + index * memory.stageBytes;
  }

  // It reads no result of another kernel, unless the tile is of a slab.
  TS_DEVICE void findAddresses() const {
    if (int(threadIdx.x) < tiling.panels()) {
      panels()[threadIdx.x] = tile.panel(threadIdx.x);
      if (tile.firstRow == 0) tile.prefetchPieces(panels()[threadIdx.x], 0, piecesAhead());
    }
    for (int row = threadIdx.x; row < tiling.rows(); row += blockDim.x) rows()[row] = tile.input<QuantizedPiece>(row);
  }

  TS_DEVICE int piecesAhead() const { return tile.arguments.piecesAhead; }

  TS_DEVICE void fill(int turn, std::byte* to) const {
    const int first = turn * tiling.pieceWarps, count = lesser(tiling.pieceWarps, tile.arguments.panel.pieces - first);
    if (int(threadIdx.x) < tiling.panels() && tile.firstRow == 0 && piecesAhead() > 0)
      tile.prefetchPieces(panels()[threadIdx.x], first + piecesAhead(), tiling.pieceWarps);
    copyWeights(first, count, to);
    copyInputs(first, count, reinterpret_cast<QuantizedPiece*>(to + memory.inputsInStage));
    endCopyGroup();
  }

  // A warp for each piece of each panel.
  TS_DEVICE void copyWeights(int firstPiece, int count, std::byte* stage) const {
    const PanelShape& shape = tile.arguments.panel;
    for (int index = threadIdx.x / Warp; index < count * tiling.panels(); index += blockDim.x / Warp) {
      const int piece = firstPiece + unsigned(index) / tiling.panels(), bytes = shape.bytesOf(piece);
      const std::byte* from = panels()[unsigned(index) % tiling.panels()] + piece * shape.pieceBytes;
      std::byte* to = stage + index * shape.pieceBytes;
      int offset = threadIdx.x % Warp * 16;
      _Pragma("unroll 4") for (; offset < bytes; offset += Warp * 16) startCopy(to + offset, from + offset);
      _Pragma("unroll 1") for (; offset < shape.pieceBytes; offset += Warp * 16) *
          reinterpret_cast<uint4*>(to + offset) = {};
    }
  }

  TS_DEVICE void copyInputs(int firstPiece, int count, QuantizedPiece* stage) const {
    constexpr unsigned Vectors = offsetof(QuantizedPiece, padding) / sizeof(uint4);
    const unsigned apart = blockDim.x / Vectors, vector = threadIdx.x % Vectors;
    if (threadIdx.x >= apart * Vectors) return;
    _Pragma("unroll 1") for (int piece = 0; piece < count; piece++, stage += tiling.rows()) {
      _Pragma("unroll 2") for (int row = threadIdx.x / Vectors; row < tiling.rows(); row += apart) {
        startCopy(reinterpret_cast<uint4*>(stage + row) + vector,
                  reinterpret_cast<const uint4*>(rows()[row] + firstPiece + piece) + vector);
      }
    }
  }
};

// A warp's place among those of its block. Of warps that differ only in their piece, the first keeps the totals, and
// the others hand their sums over to it, since pieces must be added in order.
struct WarpPlace {
  int output, row, piece, withinPiece, perPiece;

  TS_DEVICE explicit WarpPlace(const Tiling& tiling) {
    const unsigned warp = threadIdx.x / Warp;
    perPiece = tiling.outputWarps * tiling.rowWarps;
    piece = warp / perPiece, withinPiece = warp % perPiece;
    output = unsigned(withinPiece) % tiling.outputWarps,
    row = unsigned(withinPiece) / tiling.outputWarps * tiling.warpRows;
  }

  // This thread's place for the sums of one fragment of a piece of the turn.
  template <int Rows>
  TS_DEVICE uint4* handedOver(const TileMemory& memory, int ofPiece, int panel, int fragment) const {
    const int warp = (ofPiece - 1) * perPiece + withinPiece;
    return reinterpret_cast<uint4*>(sharedMemory<std::byte>() + memory.handedOver) +
           ((warp * Tiling::WarpPanels + panel) * (Rows / 8) + fragment) * Warp + threadIdx.x % Warp;
  }
};

template <int Rows>
__global__ __launch_bounds__(Tiling::mostThreads(Rows),
                             1) void multiplyStagedTile(const __grid_constant__ MatmulArguments arguments) {
  using Sums = WarpSums<Rows>;
  allowNextKernel();
  const bool hasStopped = arguments.header->hasStopped;
  if (arguments.slabbing.slabs > 1) awaitEarlierKernels();
  const Tiling& tiling = arguments.tiling;
  const Tile tile = Tile::ofBlock(arguments, tiling.rows(), tiling.panels());
  if (tile.rows <= 0) return;
  const int pieces = arguments.panel.pieces, pieceBytes = arguments.panel.pieceBytes;
  const TileMemory memory(tiling, pieceBytes);
  const StageFiller filler{tile, tiling, memory};
  filler.findAddresses();
  const WarpPlace warp(tiling);
  const bool hasRows = warp.row < tile.rows, keepsTotals = hasRows && warp.piece == 0;
  awaitEarlierKernels();
  if (hasStopped) return;

  Sums totals;
  // The first turns only fill stages, and the last only adds what was handed over.
  for (int turn = 1 - tiling.stages, filled = 0;; turn++) {
    const int first = turn * tiling.pieceWarps;
    __syncthreads();
    if (keepsTotals && turn > 0) {
      _Pragma("unroll 1") for (int piece = 1; piece < lesser(tiling.pieceWarps, pieces - first + tiling.pieceWarps);
                               piece++) {
        Sums::forEachFragment([&](int panel, int fragment) {
          float four[4];
          loadWide(four, warp.handedOver<Rows>(memory, piece, panel, fragment));
          TS_UNROLL for (int sum = 0; sum < 4; sum++) totals.values[panel][fragment][sum] += four[sum];
        });
      }
    }
    if (first >= pieces) break;
    filler.fill(turn + tiling.stages - 1, filler.stage(filled));
    filled = filled + 1 < tiling.stages ? filled + 1 : 0;
    if (turn < 0) continue;
    awaitCopies(tiling.stages - 1);
    __syncthreads();
    if (!hasRows || first + warp.piece >= pieces) continue;

    const std::byte* stage = filler.stage(filled);
    const std::byte* weights = stage + (warp.piece * tiling.panels() + warp.output) * pieceBytes;
    const std::byte* const panels[] = {weights, weights + tiling.outputWarps * pieceBytes};
    const auto* rows =
        reinterpret_cast<const QuantizedPiece*>(stage + memory.inputsInStage) + warp.piece * tiling.rows() + warp.row;
    Sums sums;
    withFormat(AllFormats{}, arguments.format, [&]<class Format>(Format) {
      if constexpr (!FloatFormat<Format>) addPiece<Format>(sums, panels, rows);
    });
    if (keepsTotals) {
      Sums::forEachFragment([&](int panel, int fragment) {
        TS_UNROLL for (int sum = 0; sum < 4; sum++) totals.values[panel][fragment][sum] +=
            sums.values[panel][fragment][sum];
      });
    } else {
      Sums::forEachFragment([&](int panel, int fragment) {
        storeWide(warp.handedOver<Rows>(memory, warp.piece, panel, fragment), sums.values[panel][fragment]);
      });
    }
  }

  __syncthreads();
  const int stride = Tile::sumsStride(tiling.panels());
  if (keepsTotals) {
    const unsigned lane = freshLane();
    Sums::forEachFragment([&](int panel, int fragment) {
      float* results =
          sharedMemory<float>() + warp.row * stride + (panel * tiling.outputWarps + warp.output) * PanelRows;
      TS_UNROLL for (int sum = 0; sum < 4; sum++) {
        results[Sums::row(lane, fragment, sum) * stride + Sums::output(lane, sum)] =
            totals.values[panel][fragment][sum];
      }
    });
  }
  tile.finish(sharedMemory<float>(), stride);
}

}  // namespace tokenstep::cuda
