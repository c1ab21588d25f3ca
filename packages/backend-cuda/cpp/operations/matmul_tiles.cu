#include <algorithm>

#include "kernels/float_tile.h"
#include "kernels/quantized_tile.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

TileKernel tileKernel(int format) {
  return AllFormats::table([]<class Format>(Format) -> TileKernel {
    if constexpr (FloatFormat<Format>) {
      return {multiplyFloatTile<Format>, FloatTileThreads, TileSize, TilePanels, sizeof(FloatTile)};
    } else {
      constexpr bool Offsets = HasOffset<Format>;
      return {multiplyQuantizedTile<Format::Group, Offsets>, QuantizedTileThreads, TileSize, TilePanels,
              sizeof(QuantizedTile<Format::Group, Offsets>)};
    }
  })[format];
}

}  // namespace tokenstep::cuda
