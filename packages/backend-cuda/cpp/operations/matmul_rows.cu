#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"

namespace tokenstep::cuda {

MatmulKernel rowKernel(bool isFloat, bool isAlone) {
  if (isFloat) return isAlone ? multiplyRows<FloatPiece, true> : multiplyRows<FloatPiece, false>;
  return isAlone ? multiplyRows<QuantizedPiece, true> : multiplyRows<QuantizedPiece, false>;
}

}  // namespace tokenstep::cuda
