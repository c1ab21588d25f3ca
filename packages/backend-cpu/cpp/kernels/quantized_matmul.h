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

// The cache lines that one group of a panel takes up, and so the calls that it makes of a prefetcher.
template <class Format>
constexpr int GroupLines =
    std::min<int>(Format::Group / 4, ceilDiv(sizeof(PanelBlock<Format>), Format::Inputs / Format::Group * CacheLine));

// One group of a panel, read from its block.
template <class V, class Format, class Prefetcher>
struct PackedGroup {
  static constexpr int Quads = Format::Group / 4, Lines = GroupLines<Format>;
  BlockLanes<V, Format> lanes;
  int group;
  Prefetcher& prefetcher;

  TS_INLINE auto weights(int quad) const {
    if (quad < Lines) prefetcher(reinterpret_cast<const char*>(&lanes.block) + (group * Lines + quad) * CacheLine);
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

  TS_INLINE void unpack(PackedGroup<V, Format, typename V::Prefetcher> packed) {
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

template <class V, class Format, int R, int C, class Prefetcher>
__attribute__((flatten)) void quantizedTile(const PanelBlock<Format>* panels, int blocks, const void* const* rows,
                                            float* outputs, Prefetcher prefetcher) {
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
            return PackedGroup<V, Format, Prefetcher>{{panels[size_t(c) * blocks + block]}, group, prefetcher};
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
  typename V::Prefetcher prefetcher;

  for (int panel = 0; panel < panelCount; panel += Panels) {
    const int columns = std::min(Panels, panelCount - panel);
    for (int first = 0; first < blocks * Groups; first += PieceGroups) {
      const int groups = std::min(PieceGroups, blocks * Groups - first);
      for (int c = 0; c < columns; c++) {
        const PanelBlock<Format>* piece = panels + size_t(panel + c) * blocks + first / Groups;
        for (int group = 0; group < groups; group++)
          unpacked[c][group].unpack({{piece[group / Groups]}, group % Groups, prefetcher});
      }
      for (int row = 0; row < rowCount; row += R) {
        const InputGroup<Format>* inputs[R];
        for (int r = 0; r < R; r++) inputs[r] = static_cast<const InputGroup<Format>*>(rows[row + r]) + first;
        forEachTile<V::QuantizedPanels>(0, columns, [&]<int C>(int column) {
          F piece[R][C];
          forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
          for (int group = 0; group < groups; group++)
            addGroup<V, Format>(piece, [&](int c) -> auto& { return unpacked[column + c][group]; }, inputs, group);
          addPiece(piece, first == 0, &tile[row][(panel + column) * Lanes]);
        });
      }
    }
  }
}

// Rows `first` to `end`, in tiles of up to R rows and one panel. Each tile of rows is one run through the weights.
template <class V, class Format, int R>
TS_INLINE void multiplyStreaming(const PanelBlock<Format>* panels, int panelCount, int blocks, const void* const* rows,
                                 int first, int end, Tile& tile) {
  forEachTile<R>(first, end, [&]<int Rows>(int row) {
    for (int panel = 0; panel < panelCount; panel++) {
      quantizedTile<V, Format, Rows, 1>(panels + size_t(panel) * blocks, blocks, rows + row, &tile[row][panel * Lanes],
                                        typename V::Prefetcher{});
    }
  });
}

// The same in tiles of several panels. The rows pass over those panels in tiles of nearly equal height, and each pass
// prefetches its share of the panels that come next.
template <class V, class Format>
TS_INLINE void multiplyInPasses(const PanelBlock<Format>* panels, int panelCount, int blocks, const void* const* rows,
                                int first, int end, Tile& tile) {
  const int passes = ceilDiv(end - first, V::QuantizedRows);
  const auto firstRowOf = [&](int pass) { return first + (end - first) * pass / passes; };
  const size_t panelBytes = blocks * sizeof(PanelBlock<Format>);
  const size_t panelLines = size_t(blocks) * (Format::Inputs / Format::Group) * GroupLines<Format>;
  const size_t step = ceilDiv(panelBytes, panelLines * passes);

  forEachTile<V::QuantizedPanels>(0, panelCount, [&]<int C>(int panel) {
    const PanelBlock<Format>* current = panels + size_t(panel) * blocks;
    const uintptr_t next = reinterpret_cast<uintptr_t>(current) + C * panelBytes;
    for (int pass = 0; pass < passes; pass++) {
      const PacedPrefetch prefetcher{next + C * panelBytes * pass / passes, step};
      forEachTile<V::QuantizedRows>(firstRowOf(pass), firstRowOf(pass + 1), [&]<int R>(int row) {
        quantizedTile<V, Format, R, C>(current, blocks, rows + row, &tile[row][panel * Lanes], prefetcher);
      });
    }
  });
}

template <class V, class Format>
void multiplyQuantized(const std::byte* bytes, int panelCount, int columns, const void* const* inputs, int rows,
                       Tile& tile) {
  const auto* panels = reinterpret_cast<const PanelBlock<Format>*>(bytes);
  const int blocks = columns / Format::Inputs;
  int done = 0;
  if constexpr (V::template UnpackFromRows<Format> > 0) {
    if (rows >= V::template UnpackFromRows<Format>) {
      done = rows - rows % V::QuantizedRows;
      multiplyUnpacked<V, Format, V::QuantizedRows>(panels, panelCount, blocks, inputs, done, tile);
    }
  }
  if constexpr (V::QuantizedPanels == 1) {
    multiplyStreaming<V, Format, V::QuantizedRows>(panels, panelCount, blocks, inputs, done, rows, tile);
  } else if (rows - done > 1) {
    multiplyInPasses<V, Format>(panels, panelCount, blocks, inputs, done, rows, tile);
  } else {
    // A lone row waits for memory, which is quickest to read in a single run.
    multiplyStreaming<V, Format, 1>(panels, panelCount, blocks, inputs, done, rows, tile);
  }
}

}  // namespace tokenstep::cpu
