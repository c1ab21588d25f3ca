// One tile of a product with quantised weights. For each output and each group, in order:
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

// That of block.h for 16 rows. An index that lies within a word is quickest to read from memory, lane by lane.
template <int Bits, class V, class Format>
TS_INLINE auto entryAt(const uint32_t* codebook, const BlockLanes<V, Format>& lanes, int word, int shift) {
  constexpr uint32_t Mask = (1 << Bits) - 1;
  if (shift + Bits > 32)
    return gather(codebook, (lanes.word(word) >> shift | lanes.word(word + 1) << (32 - shift)) & Mask);
  const auto* bytes = reinterpret_cast<const uint8_t*>(lanes.block.words[word]) + (shift >> 3);
  return V::W::loadEach([=](int lane) {
    std::conditional_t<Bits == 8, uint8_t, uint16_t> field;
    std::memcpy(&field, bytes + lane * sizeof(uint32_t), sizeof(field));
    return codebook[uint32_t(field) >> (shift & 7) & Mask];
  });
}

// How many groups the loop of a lone row unrolls. The indices of a codebook fill whole words 32 at a time.
template <class V, class Format>
constexpr int UnrolledGroups = [] {
  if constexpr (requires { Format::HasCodebook; }) {
    return V::UnrolledGroups > 1 ? 32 * 4 * Format::EntryQuads / Format::Group : 1;
  } else {
    return std::min(V::UnrolledGroups, Format::Inputs / Format::Group);
  }
}();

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
  typename V::W& entry;  // for a format that has them, kept from an even quad for the next

  TS_INLINE auto weights(int quad) const {
    if (quad < Lines) prefetcher(reinterpret_cast<const char*>(&lanes.block) + (group * Lines + quad) * CacheLine);
    // With | in place of +, the compiler sees that a format's shifts and masks of it are constants.
    const int inBlock = group * Quads | quad;
    if constexpr (HasEntries<Format>) {
      if (quad % 2 == 0) entry = Format::entry(lanes, inBlock);
      return V::template DotOf<Format>::weights(Format::codes(lanes, inBlock, entry));
    } else {
      return V::template DotOf<Format>::weights(Format::codes(lanes, inBlock));
    }
  }
  TS_INLINE auto scale() const { return Format::scale(lanes, group); }
  TS_INLINE auto offset() const { return Format::offset(lanes, group); }
};

// The formula above, for the integer dot products of one group of a panel with one row.
template <class F, class Format>
TS_INLINE void addScaled(F& piece, F dots, const auto& weights, const InputGroup<Format>& input) {
  piece = fma(dots, weights.scale() * F(input.scale), piece);
  if constexpr (HasOffset<Format>) piece = fma(weights.offset(), F(input.total), piece);
}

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
    addScaled(total, Dot::end(sums[r][c]), groupOf(c), inputs[r][inputGroup]);
  });
}

// R rows by C panels, along the whole of the panels.
template <class V, class Format, int R, int C, class Prefetcher>
__attribute__((flatten, noinline)) void quantizedTile(const PanelBlock<Format>* panels, int blocks,
                                                      const void* const* rows, float* outputs, Prefetcher prefetcher) {
  using F = typename V::F;
  static_assert(PieceInputs % Format::Inputs == 0);
  constexpr int PieceBlocks = PieceInputs / Format::Inputs, Groups = Format::Inputs / Format::Group;
  // A lone row spends most of its time on unpacking. Groups that are unrolled find their factors by constant shifts.
  constexpr int Run = R == 1 ? UnrolledGroups<V, Format> : 1;
  const InputGroup<Format>* inputs[R];
  for (int r = 0; r < R; r++) inputs[r] = static_cast<const InputGroup<Format>*>(rows[r]);

  for (int first = 0; first < blocks; first += PieceBlocks) {
    F piece[R][C];
    forEachSum(piece, [](F& sum, int, int) { sum = F(0); });
    for (int block = first; block < std::min(first + PieceBlocks, blocks); block++) {
      for (int run = 0; run < Groups / Run; run++) {
        TS_UNROLL for (int place = 0; place < Run; place++) {
          const int group = run * Run | place;
          typename V::W entries[C];
          const auto groupOf = [&](int c) {
            return PackedGroup<V, Format, Prefetcher>{
                {panels[size_t(c) * blocks + block]}, group, prefetcher, entries[c]};
          };
          addGroup<V, Format>(piece, groupOf, inputs, block * Groups + group);
        }
      }
    }
    addPiece(piece, first == 0, outputs);
  }
}

}  // namespace tokenstep::cpu
