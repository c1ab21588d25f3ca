// What happens to the heads of a row between their matrix product and attention, in one launch: a norm, a rotation, and
// for keys and values the way into their page.
#pragma once

#include "kernels/norm.h"
#include "kernels/rope.h"
#include "pages.h"

namespace tokenstep::cuda {

enum class Kept { No, AsKeys, AsValues };

// The heads of one buffer.
struct HeadGroup {
  Buffer buffer;
  int heads;
  NormSettings norm;
  RopeSettings rope;
  Kept kept;
};

struct HeadArguments {
  HeadGroup groups[3];
  const Row* rows;
  CachePlace place;
};

constexpr int HeadThreads = 128;

struct HeadScratch {
  NormStatistics statistics;
  float values[MaxHeadSize];
};

// Block (x, y) takes head x, counted through the groups, of row y.
__global__ __launch_bounds__(HeadThreads) void finishHeads(const __grid_constant__ HeadArguments arguments) {
  allowNextKernel();
  const HeadGroup* group = arguments.groups;
  int head = blockIdx.x;
  for (; head >= group->heads; group++) head -= group->heads;
  const CachePlace& place = arguments.place;
  const int row = blockIdx.y, position = arguments.rows[row].position, slot = position % PageTokens;
  Half* kept = group->kept == Kept::No ? nullptr : place.page(arguments.rows[row].pages, position) + place.head(head);
  const bool areValues = group->kept == Kept::AsValues;
  const int size = areValues ? place.valueSize : place.size;
  awaitEarlierKernels();

  HeadScratch& shared = *sharedMemory<HeadScratch>();
  float* values = group->buffer[row] + head * size;
  for (int index = threadIdx.x; index < size; index += HeadThreads) shared.values[index] = values[index];
  __syncthreads();
  if (group->norm.size) {
    const NormStatistics statistics = measureForNorm(group->norm, shared.values, shared.statistics);
    for (int index = threadIdx.x; index < size; index += HeadThreads)
      shared.values[index] = group->norm.apply(statistics, shared.values[index], index);
    __syncthreads();
  }
  for (int pair = threadIdx.x; pair < group->rope.pairs; pair += HeadThreads)
    group->rope.rotate(row, shared.values, pair);
  __syncthreads();
  for (int index = threadIdx.x; index < (areValues ? place.paddedValueSize : place.paddedSize); index += HeadThreads) {
    const float value = index < size ? shared.values[index] : 0;
    if (index < size && (group->norm.size || group->rope.pairs)) values[index] = value;
    if (kept) kept[group->kept == Kept::AsKeys ? place.key(slot, index) : place.value(slot, index)] = toHalf(value);
  }
}

}  // namespace tokenstep::cuda
