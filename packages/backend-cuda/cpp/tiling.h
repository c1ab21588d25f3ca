// How a block of the staged tile kernel shares out its work. No choice changes a bit.
#pragma once

#include "panels.h"

namespace tokenstep::cuda {

// A warp multiplies one piece of two panels by that piece of `warpRows` rows. A block's warps lie side by side along
// the outputs, the rows and the pieces. In each turn they take the next pieces from a stage in shared memory, while the
// other stages are being filled.
struct Tiling {
  int warpRows, outputWarps, rowWarps, pieceWarps, stages;

  static constexpr int WarpPanels = 2;

  // More rows for a warp take more registers, and so leave room for fewer warps.
  static constexpr int mostThreads(int warpRows) { return warpRows > 8 ? 256 : 512; }

  TS_INLINE int rows() const { return warpRows * rowWarps; }
  TS_INLINE int panels() const { return WarpPanels * outputWarps; }
  TS_INLINE int threads() const { return 32 * outputWarps * rowWarps * pieceWarps; }
};

}  // namespace tokenstep::cuda
