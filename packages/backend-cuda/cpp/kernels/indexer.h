// The recipe is that of recipe/indexer.h. An indexer's head of a page has another layout than an attention's:
//
//   | the rows' keys: [position][dimension] | a block's key, at its last position: [position][dimension] |
#pragma once

#include "device_batch.h"
#include "kernels/ranks.h"
#include "pages.h"
#include "recipe/indexer.h"

namespace tokenstep::cuda {

constexpr int IndexerThreads = 128;

struct IndexerArguments {
  Indexer op;
  const Row* rows;
  Buffer query, key, output;
  CachePlace place;
  const float *weight, *frequencies;
  int pairs;
  int kept;  // a power of two, and at least the count of blocks to choose

  TS_DEVICE Half* rowKey(const Row& row, int position) const {
    return place.page(row.pages, position) + place.head(0) + position % PageTokens * place.paddedSize;
  }
  TS_DEVICE Half* blockKey(const Row& row, int last) const { return rowKey(row, last) + place.paddedSize * PageTokens; }
};

// Each of these has a block for each row.
__global__ __launch_bounds__(IndexerThreads) void storeRowKeys(const __grid_constant__ IndexerArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const Row& row = arguments.rows[blockIdx.x];
  // A page may be saved, so no part of it may keep what another sequence left there.
  for (int dimension = threadIdx.x; dimension < arguments.place.paddedSize; dimension += IndexerThreads) {
    const float value = dimension < arguments.op.headSize ? arguments.key[blockIdx.x][dimension] : 0;
    arguments.rowKey(row, row.position)[dimension] = toHalf(value);
    arguments.blockKey(row, row.position)[dimension] = Half{};
  }
}

// The means are in shared memory.
__global__ __launch_bounds__(IndexerThreads) void storeBlockKeys(const __grid_constant__ IndexerArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const Indexer& op = arguments.op;
  const Row& row = arguments.rows[blockIdx.x];
  if ((row.position + 1) % op.blockSize != 0) return;
  float* means = sharedMemory<float>();
  for (int dimension = threadIdx.x; dimension < op.headSize; dimension += IndexerThreads)
    means[dimension] = blockMean(op, row.position, dimension, [&](int at) { return arguments.rowKey(row, at); });
  __syncthreads();
  const BlockKey key{op, means, arguments.weight, arguments.frequencies, arguments.pairs, row.position};
  for (int dimension = threadIdx.x; dimension < op.headSize; dimension += IndexerThreads)
    arguments.blockKey(row, row.position)[dimension] = key.at(dimension, key.factor());
}

// A bitonic sort by the whole block, with the best first. `count` is a power of two.
TS_DEVICE void sortRanks(Rank* ranks, int count) {
  for (int size = 2; size <= count; size *= 2) {
    for (int apart = size / 2; apart > 0; apart /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < count / 2; pair += IndexerThreads) {
        const int low = 2 * pair - (pair & (apart - 1));
        const Rank a = ranks[low], b = ranks[low + apart];
        if ((a < b) == ((low & size) == 0)) ranks[low] = b, ranks[low + apart] = a;
      }
    }
  }
  __syncthreads();
}

TS_DEVICE float scoreBlock(const IndexerArguments& arguments, const float* query, const Half* key) {
  const int size = arguments.op.headSize;
  float score = 0;
  for (int head = 0; head < arguments.query.width; head += size)
    score += max(0.f, sumByLanes(size, [&](int at, float sum) { return fma(query[head + at], widen(key[at]), sum); }));
  return score;
}

// Shared memory has the best `kept` ranks so far, and as many of the next blocks, which are sorted into them.
__global__ __launch_bounds__(IndexerThreads) void chooseBlocks(const __grid_constant__ IndexerArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const Indexer& op = arguments.op;
  const Row& row = arguments.rows[blockIdx.x];
  const int blocks = (row.position + 1) / op.blockSize, kept = arguments.kept;
  const bool takesAll = blocks <= op.count;
  Rank* ranks = sharedMemory<Rank>();
  if (!takesAll) {
    for (int index = threadIdx.x; index < kept; index += IndexerThreads) ranks[index] = 0;
    for (int first = 0; first < blocks; first += kept) {
      for (int block = first + threadIdx.x; block < first + kept; block += IndexerThreads) {
        const int last = (lesser(block, blocks - 1) + 1) * op.blockSize - 1;
        const float score = scoreBlock(arguments, arguments.query[blockIdx.x], arguments.blockKey(row, last));
        ranks[kept + block - first] = block < blocks ? rankOf(score, block) : 0;
      }
      sortRanks(ranks, 2 * kept);
    }
    // Without their scores, the ranks are in the order of their numbers.
    for (int index = threadIdx.x; index < kept; index += IndexerThreads)
      ranks[index] = index < op.count ? uint32_t(ranks[index]) : 0;
    sortRanks(ranks, kept);
  }
  for (int index = threadIdx.x; index < op.count; index += IndexerThreads)
    arguments.output[blockIdx.x][index] = float(takesAll ? index : numberOf(ranks[index]));
}

// The positions that some rows see, copied so that each row has a short sequence of its own to attend to.
struct GatherArguments {
  const Row* rows;
  Buffer blocks;
  int blockSize;
  CachePlace from, to;
  Row* newRows;
  Half** tables;  // [row][page]
  Half* pages;    // [row][page]
};

// Block (x, y, z) fills page x of row z, for head y. Past the last position, that one stands in.
__global__ __launch_bounds__(IndexerThreads) void gatherChosen(const __grid_constant__ GatherArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const CachePlace& place = arguments.from;
  const Row& row = arguments.rows[blockIdx.z];
  const ChosenPositions chosen{arguments.blocks[blockIdx.z], arguments.blocks.width, arguments.blockSize, row.position};
  const size_t index = size_t(blockIdx.z) * gridDim.x + blockIdx.x;
  Half* page = arguments.pages + index * arguments.to.head(place.heads);
  if (threadIdx.x == 0 && blockIdx.y == 0) {
    arguments.tables[index] = page;
    if (blockIdx.x == 0)
      arguments.newRows[blockIdx.z] = {arguments.tables + index, nullptr, 0, chosen.count() - 1, 0, 1, 0, 0, 0};
  }
  if (int(blockIdx.x) * PageTokens >= chosen.count()) return;

  const int newSlot = threadIdx.x % PageTokens, step = IndexerThreads / PageTokens;
  const int position = chosen.at(lesser(blockIdx.x * PageTokens + newSlot, chosen.count() - 1)),
            slot = position % PageTokens;
  const Half* from = place.page(row.pages, position) + place.head(blockIdx.y);
  Half* to = page + arguments.to.head(blockIdx.y);
  for (int dimension = threadIdx.x / PageTokens * 8; dimension < place.paddedSize; dimension += 8 * step) {
    *reinterpret_cast<uint4*>(to + place.key(newSlot, dimension)) =
        *reinterpret_cast<const uint4*>(from + place.key(slot, dimension));
  }
  for (int dimension = threadIdx.x / PageTokens; dimension < place.valueSize; dimension += step)
    to[place.value(newSlot, dimension)] = from[place.value(slot, dimension)];
}

}  // namespace tokenstep::cuda
