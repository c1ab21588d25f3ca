// A product with many rows, for which a piece of some panels is unpacked once and then meets all the rows.
//
// What multiplies them is a Unit, which has:
//
//   Rows                                          how many it takes at once, a divisor of TileRows
//   Group                                         an unpacked group of a panel
//   multiply(piece, inputs, isFirst, outputs)     does what `addPiece` does, with the sums of those rows and the piece
#pragma once

#include "kernels/quantized_tile.h"

namespace tokenstep::cpu {

template <class Format>
constexpr int PieceGroups = PieceInputs / Format::Group;

// One group of a panel, with the members of a PackedGroup.
template <class V, class Format>
struct UnpackedGroup {
  typename V::template DotOf<Format>::Weights quads[Format::Group / 4];
  typename V::F factors[HasOffset<Format> ? 2 : 1];

  TS_INLINE void unpack(const auto& packed) {
    TS_UNROLL for (int quad = 0; quad < Format::Group / 4; quad++) quads[quad] = packed.weights(quad);
    factors[0] = packed.scale();
    if constexpr (HasOffset<Format>) factors[1] = packed.offset();
  }
  TS_INLINE auto weights(int quad) const { return quads[quad]; }
  TS_INLINE auto scale() const { return factors[0]; }
  TS_INLINE auto offset() const { return factors[1]; }
};

template <class Group, class Format>
struct UnpackedPiece {
  // What fits in the first-level cache beside the inputs.
  static constexpr int MostPanels = sizeof(Group) * PieceGroups<Format> * 4 <= (24 << 10) ? 4 : 2;

  alignas(CacheLine) Group groups[MostPanels][PieceGroups<Format>];
  int panelCount, groupCount;
};

// The Unit of every build: the tile that also multiplies packed weights.
template <class V, class Format>
struct VectorUnit {
  static constexpr int Rows = V::QuantizedRows;
  using Group = UnpackedGroup<V, Format>;

  static TS_INLINE void multiply(const UnpackedPiece<Group, Format>& piece, const InputGroup<Format>* const* inputs,
                                 bool isFirst, float* outputs) {
    using F = typename V::F;
    forEachTile<V::QuantizedPanels>(0, piece.panelCount, [&]<int C>(int panel) {
      F sums[Rows][C];
      forEachSum(sums, [](F& sum, int, int) { sum = F(0); });
      for (int group = 0; group < piece.groupCount; group++)
        addGroup<V, Format>(sums, [&](int c) -> auto& { return piece.groups[panel + c][group]; }, inputs, group);
      addPiece(sums, isFirst, outputs + panel * Lanes);
    });
  }
};

// Where the rows do not fill the Unit, the last one is repeated, and the tile gets rows that nobody reads.
template <class V, class Format, class Unit>
__attribute__((flatten)) void multiplyUnpacked(const std::byte* bytes, int panelCount, int columns,
                                               const void* const* rows, int rowCount, Tile& tile) {
  static_assert(TileRows % Unit::Rows == 0);
  constexpr int BlockGroups = Format::Inputs / Format::Group;
  const auto* panels = reinterpret_cast<const PanelBlock<Format>*>(bytes);
  const int blocks = columns / Format::Inputs, groups = columns / Format::Group;
  UnpackedPiece<typename Unit::Group, Format> piece;
  typename V::Prefetcher prefetcher;

  for (int panel = 0; panel < panelCount; panel += piece.MostPanels) {
    piece.panelCount = std::min(piece.MostPanels, panelCount - panel);
    for (int first = 0; first < groups; first += PieceGroups<Format>) {
      piece.groupCount = std::min(PieceGroups<Format>, groups - first);
      for (int c = 0; c < piece.panelCount; c++) {
        const PanelBlock<Format>* packed = panels + size_t(panel + c) * blocks + first / BlockGroups;
        for (int group = 0; group < piece.groupCount; group++) {
          typename V::W entry;
          piece.groups[c][group].unpack(PackedGroup<V, Format, typename V::Prefetcher>{
              {packed[group / BlockGroups]}, group % BlockGroups, prefetcher, entry});
        }
      }
      for (int row = 0; row < rowCount; row += Unit::Rows) {
        const InputGroup<Format>* inputs[Unit::Rows];
        for (int r = 0; r < Unit::Rows; r++)
          inputs[r] = static_cast<const InputGroup<Format>*>(rows[std::min(row + r, rowCount - 1)]) + first;
        Unit::multiply(piece, inputs, first == 0, &tile[row][panel * Lanes]);
      }
    }
  }
}

// For a build that adds one tiling to those of another: `multiplyOf(Format{})`, from `fewestRows` rows on.
constexpr Products extraTilings(int fewestRows, auto multiplyOf) {
  return AllFormats::table([=]<class Format>(Format format) {
    FormatKernels kernels;
    if constexpr (!FloatFormat<Format>) kernels.add({multiplyOf(format), fewestRows, TileRows});
    return kernels;
  });
}

}  // namespace tokenstep::cpu
