#pragma once

#include "kernels.h"
#include "kernels/loops.h"
#include "kernels/prefetch.h"
#include "panels.h"

namespace tokenstep::cpu {

// Some vectors of a float matrix: that of step k and column c starts at `first[k * stepStride + c * columnStride]`.
template <class Element>
struct Vectors {
  const Element* first;
  size_t stepStride, columnStride;
};

// sums[r][c] += inputs[r][offset + k] * vector(k, c), one FMA at a time, for k from 0 to `steps`.
template <class Prefetcher = PrefetchNear, class F, int R, int C, class Element>
TS_INLINE void accumulate(F (&sums)[R][C], const float* const* inputs, int offset, Vectors<Element> vectors,
                          int steps) {
  for (int k = 0; k < steps; k++, vectors.first += vectors.stepStride) {
    F columns[C];
    TS_UNROLL for (int c = 0; c < C; c++) {
      columns[c] = F::load(vectors.first + c * vectors.columnStride);
      if constexpr (R < 6) Prefetcher{}(vectors.first + c * vectors.columnStride);
    }
    TS_UNROLL for (int r = 0; r < R; r++) {
      const F input(inputs[r][offset + k]);
      TS_UNROLL for (int c = 0; c < C; c++) sums[r][c] = fma(input, columns[c], sums[r][c]);
    }
  }
}

// Calls `body(sums[r][c], r, c)` for the whole of a tile that is held in registers.
template <class T, int R, int C>
TS_INLINE void forEachSum(T (&sums)[R][C], const auto& body) {
  TS_UNROLL for (int r = 0; r < R; r++) { TS_UNROLL for (int c = 0; c < C; c++) body(sums[r][c], r, c); }
}

// Adds the sums of one piece to the outputs, which the first piece starts from zero.
template <class F, int R, int C>
TS_INLINE void addPiece(F (&piece)[R][C], bool isFirst, float* outputs) {
  forEachSum(piece, [&](F& sum, int r, int c) {
    float* output = outputs + r * TileOutputs + c * Lanes;
    store(output, (isFirst ? F(0) : F::load(output)) + sum);
  });
}

template <class V, int R, int C, class Element>
void floatTile(const Element* panels, int columns, const void* const* rows, float* outputs) {
  using F = typename V::F;
  const float* inputs[R];
  for (int r = 0; r < R; r++) inputs[r] = static_cast<const float*>(rows[r]);
  for (int first = 0; first < columns; first += PieceInputs) {
    F piece[R][C];
    forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
    const Vectors<Element> vectors{panels + size_t(first) * Lanes, Lanes, size_t(columns) * Lanes};
    accumulate(piece, inputs, first, vectors, std::min(PieceInputs, columns - first));
    addPiece(piece, first == 0, outputs);
  }
}

// The rows of a float tile, and for each count of rows as many vectors as the registers have room for.
constexpr int FloatRows = 6;
template <class V, int R>
constexpr int FloatColumns = std::clamp(V::FloatSums / R, 1, 4);

template <class V, class Element>
void multiplyFloats(const std::byte* bytes, int panelCount, int columns, const void* const* inputs, int rows,
                    Tile& tile) {
  const auto* panels = reinterpret_cast<const Element*>(bytes);
  forEachTile<std::min(FloatRows, V::FloatSums)>(0, rows, [&]<int R>(int row) {
    forEachTile<FloatColumns<V, R>>(0, panelCount, [&]<int C>(int panel) {
      floatTile<V, R, C>(panels + size_t(panel) * columns * Lanes, columns, inputs + row, &tile[row][panel * Lanes]);
    });
  });
}

}  // namespace tokenstep::cpu
