#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

MatmulKernel oneRowKernel(int format) {
  return AllFormats::table([]<class Format>(Format) -> MatmulKernel { return multiplyRows<Format, true>; })[format];
}

}  // namespace tokenstep::cuda
