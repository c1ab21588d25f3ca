// For each output and each group, in order:
//
//   piece = fma(integer dot product, weight scale * input scale, piece)
//   piece = fma(offset, input total, piece)                                 if the format has offsets
#pragma once

#include "kernels/float_matmul.h"
#include "kernels/quantize.h"

namespace tokenstep::cpu {

// The same block of a panel's 16 rows, as a format reads it.
template <class V, class Format>
struct BlockLanes {
  const PanelBlock<Format>& block;

  TS_INLINE auto word(int index) const { return V::W::load(block.words[index]); }
  TS_INLINE auto half(int index) const { return V::F::load(block.halves[index]); }
};

// Adds one group of a block, in C panels that are `panelBlocks` apart, to the pieces of R rows.
template <class V, class Format, int R, int C>
TS_INLINE void addGroup(typename V::F (&piece)[R][C], const PanelBlock<Format>* block, size_t panelBlocks, int group,
                        const InputGroup<Format>* const* inputs, int inputGroup) {
  using F = typename V::F;
  using Dot = typename V::template DotOf<Format>;
  constexpr int Quads = Format::Group / 4, Groups = Format::Inputs / Format::Group;
  constexpr int GroupLines = (sizeof(*block) - 1) / (Groups * CacheLine) + 1;
  const auto lanes = [&](int c) { return BlockLanes<V, Format>{block[c * panelBlocks]}; };

  typename Dot::Sum sums[R][C];
  forEachSum(sums, [&](auto& sum, int r, int) { sum = Dot::begin(inputs[r][inputGroup].prepared); });
  TS_UNROLL for (int quad = 0; quad < Quads; quad++) {
    typename Dot::Weights weights[C];
    TS_UNROLL for (int c = 0; c < C; c++) {
      // With | in place of +, the compiler sees that a format's shifts and masks of it are constants.
      weights[c] = Dot::weights(Format::codes(lanes(c), group * Quads | quad));
      if (quad < GroupLines)
        prefetchAhead(reinterpret_cast<const char*>(block + c * panelBlocks) + (group * GroupLines + quad) * CacheLine);
    }
    forEachSum(sums, [&](auto& sum, int r, int c) {
      sum = Dot::add(sum, weights[c], inputs[r][inputGroup].values + 4 * quad);
    });
  }
  forEachSum(piece, [&](F& total, int r, int c) {
    const InputGroup<Format>& input = inputs[r][inputGroup];
    total = fma(Dot::end(sums[r][c]), Format::scale(lanes(c), group) * F(input.scale), total);
    if constexpr (HasOffset<Format>) total = fma(Format::offset(lanes(c), group), F(input.total), total);
  });
}

template <class V, class Format, int R, int C>
__attribute__((flatten)) void quantizedTile(const PanelBlock<Format>* panels, int blocks, const void* const* rows,
                                            float* outputs) {
  using F = typename V::F;
  static_assert(PieceInputs % Format::Inputs == 0);
  constexpr int PieceBlocks = PieceInputs / Format::Inputs, Groups = Format::Inputs / Format::Group;
  const InputGroup<Format>* inputs[R];
  for (int r = 0; r < R; r++) inputs[r] = static_cast<const InputGroup<Format>*>(rows[r]);

  for (int first = 0; first < blocks; first += PieceBlocks) {
    F piece[R][C];
    forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
    for (int block = first; block < std::min(first + PieceBlocks, blocks); block++) {
      for (int group = 0; group < Groups; group++)
        addGroup<V>(piece, panels + block, blocks, group, inputs, block * Groups + group);
    }
    addPiece(piece, first == 0, outputs);
  }
}

template <class V, class Format>
void multiplyQuantized(const std::byte* bytes, int panelCount, int columns, const void* const* inputs, int rows,
                       Tile& tile) {
  const auto* panels = reinterpret_cast<const PanelBlock<Format>*>(bytes);
  const int blocks = columns / Format::Inputs;
  forEachTile<V::QuantizedRows>(0, rows, [&]<int R>(int row) {
    forEachTile<V::QuantizedPanels>(0, panelCount, [&]<int C>(int panel) {
      quantizedTile<V, Format, R, C>(panels + size_t(panel) * blocks, blocks, inputs + row, &tile[row][panel * Lanes]);
    });
  });
}

}  // namespace tokenstep::cpu
