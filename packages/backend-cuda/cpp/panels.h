// How a matrix lies in device memory. A panel is 16 rows, and is cut into the pieces that the recipe sums apart. The
// words of a piece are interleaved, so that the loads of threads with neighbouring rows are wide and contiguous:
//
// matrix  | panel 0 | panel 1 | ...                   each slab starts a new panel
//   panel   | piece 0 | piece 1 | ...                 the last ends with its inputs, and the rest of it counts as zeros
//   piece   | words 0-3 of rows 0-15 | words 4-7 of rows 0-15 | ... | each word left over, of rows 0-15 |
//   words   float formats: the elements; quantised formats: the halves of every block, then the words of every block
#pragma once

#include "recipe/formats/all.h"
#include "recipe/order.h"

namespace tokenstep::cuda {

constexpr int PanelRows = 16;

// Of one word of every row.
constexpr int PanelWordBytes = 4 * PanelRows;

// How many words hold the first `blocks` blocks of a piece.
template <class Format>
constexpr int wordsOfBlocks(int blocks) {
  if constexpr (FloatFormat<Format>) {
    return (blocks * Format::Bytes + 3) / 4;
  } else {
    return (PieceInputs / Format::Inputs * Format::Halves + 1) / 2 + blocks * Format::Words;
  }
}

template <class Format>
struct PieceLayout {
  static constexpr int Blocks = PieceInputs / Format::Inputs;
  static constexpr int FirstBlockWord = wordsOfBlocks<Format>(0), Words = wordsOfBlocks<Format>(Blocks);
  static constexpr int WideWords = Words / 4 * 4, Bytes = Words * PanelWordBytes;

  // Where a word of a row is in its piece, counted in words.
  static TS_INLINE unsigned place(unsigned word, unsigned row) {
    const bool isWide = Words == WideWords || word < WideWords;
    return isWide ? (word / 4 * PanelRows + row) * 4 + word % 4 : word * PanelRows + row;
  }
};

// The sizes of the panels of one matrix.
struct PanelShape {
  int pieces, pieceBytes, lastPieceBytes;

  template <class Format>
  static TS_INLINE PanelShape of(int columns) {
    using Layout = PieceLayout<Format>;
    const int pieces = (columns + PieceInputs - 1) / PieceInputs;
    const int lastBlocks = columns / Format::Inputs - (pieces - 1) * Layout::Blocks;
    const int lastWords = (wordsOfBlocks<Format>(lastBlocks) + 3) / 4 * 4;
    return {pieces, Layout::Bytes, lastWords > Layout::WideWords ? Layout::Bytes : lastWords * PanelWordBytes};
  }

  TS_INLINE int bytesOf(int piece) const { return piece == pieces - 1 ? lastPieceBytes : pieceBytes; }
  TS_INLINE int bytes() const { return (pieces - 1) * pieceBytes + lastPieceBytes; }
};

// By a format's id.
inline PanelShape panelShape(int format, int columns) {
  return AllFormats::table(
      []<class Format>(Format) { return +[](int each) { return PanelShape::of<Format>(each); }; })[format](columns);
}

}  // namespace tokenstep::cuda
