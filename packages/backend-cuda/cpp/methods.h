// The ways to do a matmul, among which a load chooses by timing them. All give the same bits.
#pragma once

#include "tiling.h"

namespace tokenstep::cuda {

struct MatmulMethod {
  // The first two are in row_matmul.h, Tiles in float_tile.h and quantized_tile.h, and the last in staged_tile.h.
  enum class Family { OneRow, FewRows, Tiles, StagedTiles } family;
  Tiling tiling = {};  // of staged tiles
};

// Each group is for up to so many rows. Those with one warp along the outputs give narrow matrices a block for every
// multiprocessor, and those with one stage suit GPUs that have little shared memory.
constexpr Tiling Tilings[] = {
    // 8
    {8, 1, 1, 8, 2},
    {8, 1, 1, 4, 2},
    {8, 2, 1, 2, 2},
    {8, 4, 1, 1, 1},
    // 16
    {16, 1, 1, 4, 3},
    {16, 1, 1, 4, 1},
    {16, 2, 1, 2, 2},
    {16, 4, 1, 1, 1},
    // 32
    {8, 1, 4, 4, 2},
    {16, 1, 2, 4, 2},
    {16, 1, 2, 2, 2},
    {16, 2, 2, 2, 2},
    {16, 4, 2, 1, 2},
    {32, 7, 1, 1, 3},
    {32, 4, 1, 1, 1},
    // 64
    {16, 1, 4, 2, 3},
    {32, 2, 2, 2, 2},
    {32, 2, 2, 1, 1},
    {32, 2, 2, 1, 2},
    {32, 4, 2, 1, 3},
    // 128 and more
    {32, 2, 4, 1, 3}};

// What a block of the kernel for one row asks to have brought to L2. The bytes of all blocks fit there together.
struct Prefetching {
  int aheadBytes;     // of its own weights, as soon as it starts
  bool keepsAhead;    // whether it goes on asking, that far ahead of what it reads
  int upcomingBytes;  // of the next matmul's, once it has asked for all of its own
};

// The first is for a model that was not timed.
constexpr Prefetching Prefetchings[] = {{128 << 10, false, 0},        {128 << 10, true, 0},
                                        {128 << 10, true, 64 << 10},  {64 << 10, true, 64 << 10},
                                        {192 << 10, true, 128 << 10}, {0, false, 0}};

}  // namespace tokenstep::cuda
