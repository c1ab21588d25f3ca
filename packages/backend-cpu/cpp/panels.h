// How a matrix lies in memory. A panel is 16 rows, interleaved so that a vector holds the same inputs of all 16:
//
//   float formats      | column 0 of rows 0-15 | column 1 of rows 0-15 | ...
//   quantised formats  | block 0 | block 1 | ...      where a block is
//                      | word 0 of rows 0-15 | word 1 of rows 0-15 | ... | half 0 of rows 0-15 | ...
//
// Each lane then sums one output along its row in one order, whatever the width of the processor's vectors.
#pragma once

#include <algorithm>
#include <cstddef>

#include "recipe/formats/all.h"
#include "recipe/order.h"

namespace tokenstep::cpu {

template <class Format>
struct PanelBlock {
  uint32_t words[Format::Words][Lanes];
  Half halves[Format::Halves][Lanes];
};

template <FloatFormat Format>
struct PanelBlock<Format> {
  typename Format::Element elements[Lanes];
};

// Interleaves `rows` rows, as a file has them, into a panel. The last row also fills any lanes that are left over.
template <class F>
void packPanel(const uint8_t* bytes, int rows, int blocks, std::byte* panel) {
  for (int index = 0; index < blocks; index++) {
    auto& block = reinterpret_cast<PanelBlock<F>*>(panel)[index];
    for (int lane = 0; lane < Lanes; lane++) {
      const uint8_t* stored = bytes + (size_t(std::min(lane, rows - 1)) * blocks + index) * F::Bytes;
      if constexpr (FloatFormat<F>) {
        std::memcpy(&block.elements[lane], stored, F::Bytes);
      } else {
        uint32_t words[F::Words];
        Half halves[F::Halves + 1];
        F::split(stored, words, halves);
        for (int word = 0; word < F::Words; word++) block.words[word][lane] = words[word];
        for (int half = 0; half < F::Halves; half++) block.halves[half][lane] = halves[half];
      }
    }
  }
}

}  // namespace tokenstep::cpu
