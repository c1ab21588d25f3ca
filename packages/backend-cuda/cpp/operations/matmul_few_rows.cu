#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

MatmulKernel fewRowsKernel(bool isFloat) {
  return isFloat ? multiplyFewRows<FloatPiece> : multiplyFewRows<QuantizedPiece>;
}

}  // namespace tokenstep::cuda
