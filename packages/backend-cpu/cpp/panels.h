// How a matrix lies in memory. A panel is 16 rows, interleaved so that a vector holds the same inputs of all 16:
//
//   float formats      | column 0 of rows 0-15 | column 1 of rows 0-15 | ...
//   quantised formats  | block 0 | block 1 | ...      where a block is
//                      | word 0 of rows 0-15 | word 1 of rows 0-15 | ... | half 0 of rows 0-15 | ...
//
// Each lane then sums one output along its row in one order, whatever the width of the processor's vectors.
#pragma once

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

}  // namespace tokenstep::cpu
