#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

MatmulKernel fewRowsKernel(int format) {
  return AllFormats::table([]<class Format>(Format) -> MatmulKernel { return multiplyRows<Format, false>; })[format];
}

}  // namespace tokenstep::cuda
