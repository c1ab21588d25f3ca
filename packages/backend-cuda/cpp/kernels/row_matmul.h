// Matrix products for a few rows, which only the speed of memory limits. A block takes some panels. Each half-warp
// holds one piece of one panel at a time in registers, and sums it for each row. At the end the pieces of each output
// are added in order.
#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

constexpr int RowThreads = 256, RowSlots = RowThreads / PanelRows;

// On one multiprocessor.
constexpr int rowBlocksAtOnce(bool isAlone) { return isAlone ? 2 : 1; }

// Sets sums[r * PanelRows] for each row r, whose input is `stride` pieces after that of the row before.
template <class Format>
TS_DEVICE void sumPiece(const std::byte* piece, int lane, const QuantizedPiece* input, int stride, int rows,
                        float* sums) {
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
TS_DEVICE void sumPiece(const std::byte* piece, int lane, const FloatPiece* input, int stride, int rows, float* sums) {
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

// Block (x, y) takes its share of the panels, for the y-th run of rowsPerBlock rows. One that `IsAlone` has one row,
// prepares the input itself, and may have slabs.
//
//   shared memory   | if alone, the input's pieces | sums: [item][row][lane], or before them a NormScratch |
template <class Piece, bool IsAlone>
__global__ __launch_bounds__(RowThreads, rowBlocksAtOnce(IsAlone)) void multiplyRows(
    const __grid_constant__ MatmulArguments arguments) {
  allowNextKernel();
  if (arguments.header->hasStopped) return awaitEarlierKernels();

  const int lane = threadIdx.x % PanelRows, slot = threadIdx.x / PanelRows;
  const int firstRow = blockIdx.y * arguments.rowsPerBlock;
  const int rows = IsAlone ? 1 : lesser(arguments.rowsPerBlock, arguments.rows - firstRow);
  const auto panelAt = [&](int block) { return int(int64_t(block) * arguments.units / gridDim.x); };
  const int firstPanel = panelAt(blockIdx.x), panels = panelAt(blockIdx.x + 1) - firstPanel;
  // An item is a piece of a panel, or of its gate.
  const int pieces = arguments.input.pieces, itemsPerPanel = arguments.products[0].gateWeights ? 2 * pieces : pieces;
  const int items = panels * itemsPerPanel;
  if (arguments.slabbing.choices.values) awaitEarlierKernels();
  const int slab = IsAlone ? arguments.slabbing.slabOf(firstRow) : 0;
  const auto weightsOf = [&](int item) {
    const int panel = firstPanel + item / itemsPerPanel, index = item % itemsPerPanel;
    const DeviceProduct& product = arguments.productOf(panel);
    const size_t piece =
        product.panelStart(slab, panel - product.firstUnit, pieces) + (index < pieces ? index : index - pieces);
    return (index < pieces ? product.weights : product.gateWeights) + piece * arguments.pieceBytes;
  };
  awaitEarlierKernels();

  Piece* own = sharedMemory<Piece>();
  float* sums = reinterpret_cast<float*>(own + (IsAlone ? pieces : 0));
  const auto sumOf = [&](int item, int r) { return sums + (item * rows + r) * PanelRows + lane; };
  if constexpr (IsAlone) {
    prepareRow(arguments.input, firstRow / arguments.sharers, own, *reinterpret_cast<NormScratch*>(sums),
               blockIdx.x == 0);
    __syncthreads();
  }
  const Piece* input = IsAlone ? own : static_cast<const Piece*>(arguments.prepared) + size_t(firstRow) * pieces;
  for (int item = slot; item < items; item += RowSlots) {
    const std::byte* weights = weightsOf(item);
    const Piece* first = input + item % pieces;
    float* sum = sumOf(item, 0);
    withFormat(AllFormats{}, arguments.format, [&]<class Format>(Format) {
      if constexpr (std::is_same_v<PieceFor<Format>, Piece>) sumPiece<Format>(weights, lane, first, pieces, rows, sum);
    });
  }
  __syncthreads();

  for (int task = slot; task < panels * rows; task += RowSlots) {
    const int panel = task / rows, r = task % rows;
    const auto addPieces = [&](int first) {
      float total = 0;
      _Pragma("unroll 8") for (int item = first; item < first + pieces; item++) total +=
          *sumOf(panel * itemsPerPanel + item, r);
      return total;
    };
    const DeviceProduct& product = arguments.productOf(firstPanel + panel);
    const int column = (firstPanel + panel - product.firstUnit) * PanelRows + lane;
    Destination destination = product.destination(firstRow + r, column);
    if (product.gateWeights) destination.gate = addPieces(pieces);
    product.finish(destination, addPieces(0));
  }
}

}  // namespace tokenstep::cuda
