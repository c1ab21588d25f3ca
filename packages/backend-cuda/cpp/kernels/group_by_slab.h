#pragma once

#include "kernels/products.h"

namespace tokenstep::cuda {

constexpr int GroupThreads = 512;

// One block lists the rows that meet each slab. Their order in a list is left to chance, since no sum depends on it.
__global__ __launch_bounds__(GroupThreads) void groupBySlab(const __grid_constant__ MatmulArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const Slabbing& slabbing = arguments.slabbing;
  for (int slab = threadIdx.x; slab < slabbing.slabs; slab += GroupThreads) slabbing.counts[slab] = 0;
  __syncthreads();
  for (int row = threadIdx.x; row < arguments.rows; row += GroupThreads) {
    const int slab = slabbing.slabOf(row);
    slabbing.members[slab * BatchRows + atomicAdd(slabbing.counts + slab, 1)] = row;
  }
}

}  // namespace tokenstep::cuda
