#include "kernels/staged_tile.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

TileKernel stagedTileKernel(int format, const Tiling& tiling) {
  const MatmulKernel kernel = tiling.warpRows == 8    ? multiplyStagedTile<8>
                              : tiling.warpRows == 16 ? multiplyStagedTile<16>
                                                      : multiplyStagedTile<32>;
  const TileMemory memory(tiling, panelShape(format, PieceInputs).pieceBytes);
  return {kernel, tiling.threads(), tiling.rows(), tiling.panels(), size_t(memory.bytes)};
}

}  // namespace tokenstep::cuda
