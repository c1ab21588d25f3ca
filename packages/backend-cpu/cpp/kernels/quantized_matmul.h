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

// One group of a panel, read from its block.
template <class V, class Format>
struct PackedGroup {
  static constexpr int Quads = Format::Group / 4;
  static constexpr int Lines = (sizeof(PanelBlock<Format>) - 1) / (Format::Inputs / Format::Group * CacheLine) + 1;
  BlockLanes<V, Format> lanes;
  int group;

  TS_INLINE auto weights(int quad) const {
    if (quad < Lines) prefetchAhead(reinterpret_cast<const char*>(&lanes.block) + (group * Lines + quad) * CacheLine);
    // With | in place of +, the compiler sees that a format's shifts and masks of it are constants.
    return V::template DotOf<Format>::weights(Format::codes(lanes, group * Quads | quad));
  }
  TS_INLINE auto scale() const { return Format::scale(lanes, group); }
  TS_INLINE auto offset() const { return Format::offset(lanes, group); }
};

// The same, worked out once for many rows.
template <class V, class Format>
struct UnpackedGroup {
  typename V::template DotOf<Format>::Weights quads[Format::Group / 4];
  typename V::F factors[HasOffset<Format> ? 2 : 1];

  TS_INLINE void unpack(PackedGroup<V, Format> packed) {
    TS_UNROLL for (int quad = 0; quad < packed.Quads; quad++) quads[quad] = packed.weights(quad);
    factors[0] = packed.scale();
    if constexpr (HasOffset<Format>) factors[1] = packed.offset();
  }
  TS_INLINE auto weights(int quad) const { return quads[quad]; }
  TS_INLINE auto scale() const { return factors[0]; }
  TS_INLINE auto offset() const { return factors[1]; }
};

// Adds one group, which is `groupOf(c)` in each of C panels, to the pieces of R rows.
template <class V, class Format, int R, int C>
TS_INLINE void addGroup(typename V::F (&piece)[R][C], const auto& groupOf, const InputGroup<Format>* const* inputs,
                        int inputGroup) {
  using F = typename V::F;
  using Dot = typename V::template DotOf<Format>;
  typename Dot::Sum sums[R][C];
  forEachSum(sums, [&](auto& sum, int r, int) { sum = Dot::begin(inputs[r][inputGroup].prepared); });
  TS_UNROLL for (int quad = 0; quad < Format::Group / 4; quad++) {
    typename Dot::Weights weights[C];
    TS_UNROLL for (int c = 0; c < C; c++) weights[c] = groupOf(c).weights(quad);
    forEachSum(sums, [&](auto& sum, int r, int c) {
      sum = Dot::add(sum, weights[c], inputs[r][inputGroup].values + 4 * quad);
    });
  }
  forEachSum(piece, [&](F& total, int r, int c) {
    const InputGroup<Format>& input = inputs[r][inputGroup];
    total = fma(Dot::end(sums[r][c]), groupOf(c).scale() * F(input.scale), total);
    if constexpr (HasOffset<Format>) total = fma(groupOf(c).offset(), F(input.total), total);
  });
}

template <class V, class Format, int R, int C>
__attribute__((flatten)) void quantizedTile(const PanelBlock<Format>* panels, int blocks, const void* const* rows,
                                            float* outputs) {
  using F = typename V::F;
  static_assert(PieceInputs % Format::Inputs == 0);
  constexpr int PieceBlocks = PieceInputs / Format::Inputs, Groups = Format::Inputs / Format::Group;
  // A lone row spends most of its time on unpacking. Groups that are unrolled find their factors by constant shifts.
  constexpr int Run = R == 1 ? std::min(V::UnrolledGroups, Groups) : 1;
  const InputGroup<Format>* inputs[R];
  for (int r = 0; r < R; r++) inputs[r] = static_cast<const InputGroup<Format>*>(rows[r]);

  for (int first = 0; first < blocks; first += PieceBlocks) {
    F piece[R][C];
    forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
    for (int block = first; block < std::min(first + PieceBlocks, blocks); block++) {
      for (int run = 0; run < Groups / Run; run++) {
        TS_UNROLL for (int place = 0; place < Run; place++) {
          const int group = run * Run | place;
          const auto groupOf = [&](int c) {
            return PackedGroup<V, Format>{{panels[size_t(c) * blocks + block]}, group};
          };
          addGroup<V, Format>(piece, groupOf, inputs, block * Groups + group);
        }
      }
    }
    addPiece(piece, first == 0, outputs);
  }
}

// What fits in the first-level cache beside the inputs.
constexpr size_t UnpackedBytes = 24 << 10;

// For whole tiles of R rows. A piece of some panels is unpacked, and all the rows then meet it.
template <class V, class Format, int R>
__attribute__((flatten)) void multiplyUnpacked(const PanelBlock<Format>* panels, int panelCount, int blocks,
                                               const void* const* rows, int rowCount, Tile& tile) {
  using F = typename V::F;
  constexpr int PieceGroups = PieceInputs / Format::Group, Groups = Format::Inputs / Format::Group;
  constexpr int Panels = sizeof(UnpackedGroup<V, Format>) * PieceGroups * 4 <= UnpackedBytes ? 4 : 2;
  alignas(CacheLine) UnpackedGroup<V, Format> unpacked[Panels][PieceGroups];

  for (int panel = 0; panel < panelCount; panel += Panels) {
    const int columns = std::min(Panels, panelCount - panel);
    for (int first = 0; first < blocks * Groups; first += PieceGroups) {
      const int groups = std::min(PieceGroups, blocks * Groups - first);
      for (int c = 0; c < columns; c++) {
        const PanelBlock<Format>* piece = panels + size_t(panel + c) * blocks + first / Groups;
        for (int group = 0; group < groups; group++)
          unpacked[c][group].unpack({{piece[group / Groups]}, group % Groups});
      }
      for (int row = 0; row < rowCount; row += R) {
        const InputGroup<Format>* inputs[R];
        for (int r = 0; r < R; r++) inputs[r] = static_cast<const InputGroup<Format>*>(rows[row + r]) + first;
        for (int c = 0; c < columns; c++) {
          F piece[R][1];
          forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
          for (int group = 0; group < groups; group++)
            addGroup<V, Format>(piece, [&](int) -> auto& { return unpacked[c][group]; }, inputs, group);
          addPiece(piece, first == 0, &tile[row][(panel + c) * Lanes]);
        }
      }
    }
  }
}

template <class V, class Format>
void multiplyQuantized(const std::byte* bytes, int panelCount, int columns, const void* const* inputs, int rows,
                       Tile& tile) {
  const auto* panels = reinterpret_cast<const PanelBlock<Format>*>(bytes);
  const int blocks = columns / Format::Inputs;
  int done = 0;
  if constexpr (V::UnpackFromRows > 0) {
    if (rows >= V::UnpackFromRows) {
      done = rows - rows % V::QuantizedRows;
      multiplyUnpacked<V, Format, V::QuantizedRows>(panels, panelCount, blocks, inputs, done, tile);
    }
  }
  forEachTile<V::QuantizedRows>(done, rows, [&]<int R>(int row) {
    forEachTile<V::QuantizedPanels>(0, panelCount, [&]<int C>(int panel) {
      quantizedTile<V, Format, R, C>(panels + size_t(panel) * blocks, blocks, inputs + row, &tile[row][panel * Lanes]);
    });
  });
}

}  // namespace tokenstep::cpu
