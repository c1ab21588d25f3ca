#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

// Decoding is a tenth quicker with a kernel for each format than with one that chooses as it runs.
MatmulKernel oneRowKernel(int format) {
  return AllFormats::table([]<class Format>(Format) -> MatmulKernel { return multiplyOneRow<Format>; })[format];
}

}  // namespace tokenstep::cuda
