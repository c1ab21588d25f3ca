// Matrix products for a few rows, which only the speed of memory limits. A block takes some panels. Each half-warp
// holds one piece of one panel at a time in registers, and sums it for each row. At the end the pieces of each output
// are added in order.
#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

constexpr int OneRowThreads = 512, FewRowsThreads = 256;

// Sets sums[r * PanelRows] for each row r, whose input is `stride` pieces after that of the row before.
template <class Format>
TS_DEVICE void sumPiece(PieceSpan piece, int lane, const QuantizedPiece* input, int stride, int rows, float* sums) {
  constexpr int Quads = Format::Group / 4;
  const QuantizedWeights<Format, WordsInRegisters<Format>> weights{{piece, lane}};
  _Pragma("unroll 1") for (int r = 0; r < rows; r++, input += stride) {
    float scales[PieceInputs / ActivationBlock], total = 0;
    uint32_t pairs[PieceInputs / ActivationBlock];
    loadWide(scales, input->scales);
    loadWide(pairs, input->sums);
    TS_UNROLL for (int group = 0; group < PieceInputs / Format::Group; group++) {
      uint32_t quads[Quads];
      loadWide(quads, input->quads + group * Quads);
      const int block = group * Format::Group / ActivationBlock, sum = sumOfGroup<Format::Group>(pairs[block], group);
      int dot = -Format::Zero * sum;
      TS_UNROLL for (int quad = 0; quad < Quads; quad++) dot =
          dotQuad(weights.codes(group * Quads + quad), quads[quad], dot);
      total = fma(float(dot), weights.scale(group) * scales[block], total);
      if constexpr (HasOffset<Format>) total = fma(weights.offset(group), scales[block] * float(sum), total);
    }
    sums[r * PanelRows] = total;
  }
}

template <class Format>
TS_DEVICE void sumPiece(PieceSpan piece, int lane, const FloatPiece* input, int stride, int rows, float* sums) {
  constexpr int Words = 64, Inputs = Words * 4 / Format::Bytes;
  _Pragma("unroll 1") for (int first = 0; first < PieceInputs; first += Inputs) {
    const WordsInRegisters<Format, Words> words(piece, lane, first / Inputs * Words);
    _Pragma("unroll 1") for (int r = 0; r < rows; r++) {
      float total = first == 0 ? 0 : sums[r * PanelRows];
      TS_UNROLL for (int index = 0; index < Inputs; index += 4) {
        float values[4];
        loadWide(values, input[r * stride].values + first + index);
        TS_UNROLL for (int k = 0; k < 4; k++) total = fma(values[k], floatWeight<Format>(words, index + k), total);
      }
      sums[r * PanelRows] = total;
    }
  }
}

// A block's share of the panels: every gridDim.x-th, from its own number on. An item is one piece of a panel, or of its
// gate, and a slot is half a warp.
struct PanelShare {
  const MatmulArguments& arguments;
  int slab, panels, pieces, itemsPerPanel, items;

  TS_DEVICE PanelShare(const MatmulArguments& arguments, int slab) : arguments(arguments), slab(slab) {
    panels = (arguments.units - 1 - blockIdx.x) / gridDim.x + 1;
    pieces = arguments.panel.pieces;
    itemsPerPanel = arguments.products[0].gateWeights ? 2 * pieces : pieces;
    items = panels * itemsPerPanel;
  }

  static TS_DEVICE int unit(int panel) { return blockIdx.x + panel * gridDim.x; }
  TS_DEVICE const DeviceProduct& product(int panel) const { return arguments.productOf(unit(panel)); }

  TS_DEVICE PieceSpan weights(unsigned item) const {
    const int panel = item / itemsPerPanel, index = item % itemsPerPanel,
              piece = index < pieces ? index : index - pieces;
    const DeviceProduct& own = product(panel);
    const PanelShape& shape = arguments.panel;
    return {own.panel(slab, unit(panel) - own.firstUnit, index >= pieces, shape) + piece * shape.pieceBytes,
            shape.bytesOf(piece)};
  }

  // Past the last item come the first of those that a block of this number will have of the upcoming matrix.
  TS_DEVICE void prefetchItem(unsigned item) const {
    if (int(item) < items) {
      const PieceSpan piece = weights(item);
      return prefetch(piece.first, piece.bytes);
    }
    const auto& [first, nextPanels, shape] = arguments.upcoming;
    item -= items;
    if (nextPanels == 0 || int(item) * shape.pieceBytes >= arguments.prefetching.upcomingBytes) return;
    const int panel = unit(item / shape.pieces), piece = item % shape.pieces;
    if (panel < nextPanels)
      prefetch(first + size_t(panel) * shape.bytes() + piece * shape.pieceBytes, shape.bytesOf(piece));
  }

  // Calls `body(item, its weights)` for the items of this thread's slot. The next address is worked out meanwhile.
  template <class Body>
  TS_DEVICE void forEachItem(Body body) const {
    const int slots = blockDim.x / PanelRows;
    int item = threadIdx.x / PanelRows;
    for (PieceSpan next = weights(lesser(item, items - 1)); item < items; item += slots) {
      const PieceSpan current = next;
      next = weights(lesser(item + slots, items - 1));
      body(item, current);
    }
  }

  // Which of its product's outputs this thread has in a panel.
  TS_DEVICE int output(int panel) const {
    return (unit(panel) - product(panel).firstUnit) * PanelRows + threadIdx.x % PanelRows;
  }

  TS_DEVICE Destination destination(int panel, int row) const { return product(panel).destination(row, output(panel)); }

  // `sums` is this thread's for item 0, and those of later items are `stride` apart.
  TS_DEVICE void finish(int panel, Destination destination, const float* sums, int stride) const {
    const Column column = product(panel).column(slab, output(panel));
    const auto addPieces = [&](int first) {
      float total = 0;
      _Pragma("unroll 8") for (int item = first; item < first + pieces; item++) { total += sums[item * stride]; }
      return total;
    };
    if (product(panel).gateWeights) destination.gate = addPieces(panel * itemsPerPanel + pieces);
    product(panel).finish(column, destination, addPieces(panel * itemsPerPanel));
  }
};

// Block (x, y) takes share x for row y, which may be a segment, and prepares the input itself. Its first weights are on
// their way to L2 meanwhile, and if there is room for the block, while the kernels before it still run.
//
//   shared memory   | the input's pieces | sums: [item][lane], or before them a NormScratch |
template <class Format>
__global__ __launch_bounds__(OneRowThreads, 1) void multiplyOneRow(const __grid_constant__ MatmulArguments arguments) {
  constexpr int PieceBytes = PieceLayout<Format>::Bytes;
  allowNextKernel();
  const bool hasStopped = arguments.header->hasStopped;
  RowPreparer preparer(arguments.input);
  if (arguments.slabbing.choices.values) awaitEarlierKernels();
  const int lane = threadIdx.x % PanelRows, slot = threadIdx.x / PanelRows, row = blockIdx.y;
  const PanelShare share(arguments, arguments.slabbing.slabOf(row));
  const int itemsAhead = arguments.prefetching.aheadBytes / PieceBytes;
  if (int(threadIdx.x) < lesser(share.items, itemsAhead)) share.prefetchItem(threadIdx.x);
  awaitEarlierKernels();
  if (hasStopped) return;

  auto* input = sharedMemory<PieceFor<Format>>();
  float* sums = reinterpret_cast<float*>(input + share.pieces);
  preparer.prepare(row / arguments.sharers, input, *reinterpret_cast<NormScratch*>(sums), blockIdx.x == 0);
  const Destination first = slot < share.panels ? share.destination(slot, row) : Destination{};
  __syncthreads();
  share.forEachItem([&](unsigned item, PieceSpan weights) {
    if (lane == 0 && arguments.prefetching.keepsAhead) share.prefetchItem(item + lesser(itemsAhead, share.items));
    sumPiece<Format>(weights, lane, input + item % share.pieces, 0, 1, sums + item * PanelRows + lane);
  });
  __syncthreads();
  for (int panel = slot; panel < share.panels; panel += OneRowThreads / PanelRows)
    share.finish(panel, panel == slot ? first : share.destination(panel, row), sums + lane, PanelRows);
}

// Block (x, y) takes share x for the y-th run of rowsPerBlock rows. Shared memory has the sums: [item][row][lane].
template <class Piece>
__global__ __launch_bounds__(FewRowsThreads,
                             1) void multiplyFewRows(const __grid_constant__ MatmulArguments arguments) {
  allowNextKernel();
  const bool hasStopped = arguments.header->hasStopped;
  const int lane = threadIdx.x % PanelRows, firstRow = blockIdx.y * arguments.rowsPerBlock;
  const int rows = lesser(arguments.rowsPerBlock, arguments.rows - firstRow), stride = rows * PanelRows;
  const PanelShare share(arguments, 0);
  awaitEarlierKernels();
  if (hasStopped) return;

  const Piece* input = static_cast<const Piece*>(arguments.prepared) + size_t(firstRow) * share.pieces;
  float* sums = sharedMemory<float>() + lane;
  share.forEachItem([&](unsigned item, PieceSpan weights) {
    withFormat(AllFormats{}, arguments.format, [&]<class Format>(Format) {
      if constexpr (std::is_same_v<PieceFor<Format>, Piece>)
        sumPiece<Format>(weights, lane, input + item % share.pieces, share.pieces, rows, sums + item * stride);
    });
  });
  __syncthreads();
  for (int task = threadIdx.x / PanelRows; task < share.panels * rows; task += FewRowsThreads / PanelRows) {
    const int panel = task / rows, r = task % rows;
    share.finish(panel, share.destination(panel, firstRow + r), sums + r * PanelRows, stride);
  }
}

}  // namespace tokenstep::cuda
