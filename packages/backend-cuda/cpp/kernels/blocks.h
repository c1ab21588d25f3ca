// The blocks of a piece of weights, as a format reads them.
#pragma once

#include "kernels/lanes.h"
#include "panels.h"

namespace tokenstep::cuda {

// `Words` gives word i of one row's piece.
template <class Format, class Words>
struct BlockOf {
  const Words& words;
  int block;

  TS_DEVICE uint32_t word(int index) const {
    return words[PieceLayout<Format>::FirstBlockWord + block * Format::Words + index];
  }
  TS_DEVICE float half(int index) const {
    const unsigned place = block * Format::Halves + index;
    return widenHalf(words[place / 2], place % 2);
  }
};

// The codes, scales and offsets of a piece, numbered from its start.
template <class Format, class Words>
struct QuantizedWeights {
  static constexpr int Quads = Format::Inputs / 4, Groups = Format::Inputs / Format::Group;
  Words words;

  TS_DEVICE uint32_t codes(unsigned quad) const { return codesOf<Format>(block(quad / Quads), quad % Quads); }
  TS_DEVICE float scale(unsigned group) const { return Format::scale(block(group / Groups), group % Groups); }
  TS_DEVICE float offset(unsigned group) const { return Format::offset(block(group / Groups), group % Groups); }
  TS_DEVICE BlockOf<Format, Words> block(int index) const {
    return {words, PieceLayout<Format>::Blocks == 1 ? 0 : index};
  }
};

// Read one at a time, for indices that are known only at run time.
template <class Format>
struct WordsInMemory {
  const std::byte* piece;
  int row;

  TS_DEVICE uint32_t operator[](int word) const {
    return reinterpret_cast<const uint32_t*>(piece)[PieceLayout<Format>::place(word, row)];
  }
};

// One piece of a panel. The last of a panel may have fewer bytes than its format's.
struct PieceSpan {
  const std::byte* first;
  int bytes;
};

// Words `first` to `first + Count`, in wide loads. They stay in registers as long as every index is a constant, and
// the compiler drops the loads of those that are never used.
template <class Format, int Count = PieceLayout<Format>::Words>
struct WordsInRegisters {
  uint32_t words[Count];

  TS_DEVICE WordsInRegisters(PieceSpan piece, int row, int first = 0) {
    constexpr int Wide = Count / 4 * 4;
    const auto has = [&](int word) {
      return PieceLayout<Format>::Blocks == 1 || (first + word) * PanelWordBytes < piece.bytes;
    };
    const uint4* vectors = reinterpret_cast<const uint4*>(piece.first) + first / 4 * PanelRows + row;
    TS_UNROLL for (int word = 0; word < Wide; word += 4) {
      const uint4 four = loadOnce(vectors + word / 4 * PanelRows, has(word));
      words[word] = four.x, words[word + 1] = four.y, words[word + 2] = four.z, words[word + 3] = four.w;
    }
    TS_UNROLL for (int word = Wide; word < Count; word++) {
      words[word] = has(word) ? WordsInMemory<Format>{piece.first, row}[word] : 0;
    }
  }

  TS_DEVICE uint32_t operator[](int word) const { return words[word]; }
};

// Element `index` of the words of a float format.
template <class Format, class Words>
TS_DEVICE float floatWeight(const Words& words, int index) {
  if constexpr (std::is_same_v<Format, F16>) {
    return widenHalf(words[index / 2], index % 2);
  } else if constexpr (std::is_same_v<Format, BF16>) {
    return fromBits(index % 2 ? words[index / 2] & 0xffff0000 : words[index / 2] << 16);
  } else {
    return fromBits(words[index]);
  }
}

// Calls `body(Format{})` for the format with this id. It is the same for a whole launch, so no warp diverges.
template <class Body, class... Formats>
TS_DEVICE void withFormat(FormatList<Formats...>, int id, Body body) {
  int index = 0;
  ((index++ == id ? body(Formats{}) : void()), ...);
}

}  // namespace tokenstep::cuda
