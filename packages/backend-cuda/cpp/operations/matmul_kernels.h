// The matrix kernels. They take long to compile, so each family has a file of its own.
#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

using MatmulKernel = void (*)(MatmulArguments);

MatmulKernel oneRowKernel(int format);
MatmulKernel fewRowsKernel(bool isFloat);

struct TileKernel {
  MatmulKernel kernel;
  int threads, rows, panels;
  size_t sharedBytes;
};

TileKernel tileKernel(int format);
TileKernel stagedTileKernel(int format, const Tiling& tiling);

}  // namespace tokenstep::cuda
