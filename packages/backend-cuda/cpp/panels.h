// How a matrix lies in device memory. A panel is 16 rows, and is cut into the pieces that the recipe sums apart. One
// thread sums one piece of one row, whose words are interleaved so that a half-warp's loads are wide and contiguous:
//
// matrix  | panel 0 | panel 1 | ...                                       each slab starts a new panel
//   panel   | piece 0 | piece 1 | ...                                       the last is padded with zeros
//   piece   | words 0-3 of rows 0-15 | words 4-7 of rows 0-15 | ... | each word left over, of rows 0-15 |
//   words   float formats: the elements      quantised formats: the words of every block, then the halves of every
//   block
#pragma once

#include "recipe/formats/all.h"
#include "recipe/order.h"

namespace tokenstep::cuda {

constexpr int PanelRows = 16;

template <class Format>
struct PieceLayout {
  static constexpr int Blocks = PieceInputs / Format::Inputs;
  static constexpr int Words = [] {
    if constexpr (FloatFormat<Format>) {
      return PieceInputs * Format::Bytes / 4;
    } else {
      return Blocks * Format::Words + (Blocks * Format::Halves + 1) / 2;
    }
  }();
  static constexpr int WideWords = Words / 4 * 4, Bytes = 4 * Words * PanelRows;

  // Where a word of a row is in its piece, counted in words.
  static TS_INLINE int place(int word, int row) {
    return word < WideWords ? (word / 4 * PanelRows + row) * 4 + word % 4 : word * PanelRows + row;
  }
};

// By a format's id.
constexpr auto PieceBytes = AllFormats::table([]<class Format>(Format) { return PieceLayout<Format>::Bytes; });

}  // namespace tokenstep::cuda
