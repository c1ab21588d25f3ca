// The reductions of a row of logits, which core's reduce.ts defines. The row is cut into pieces, and the best token of
// each is found at once. The best of those is the row's; its piece then offers its next best, and so on.
#pragma once

#include "device_batch.h"
#include "kernels/ranks.h"

namespace tokenstep::cuda {

struct PieceSums {
  float mass, moment;
};

struct ScanArguments {
  const Row* rows;
  Buffer logits;
  int pieces;
  Rank* ranks;      // [row][piece]
  PieceSums* sums;  // [row][piece], or null if no row wants them

  // For a whole warp.
  TS_DEVICE Rank bestOfPiece(int row, int piece, Rank below) const {
    return bestBelow(below, logits[row], piece * PieceInputs, lesser((piece + 1) * PieceInputs, logits.width));
  }

  // Of the pieces that fall to this thread, which are every 32nd.
  TS_DEVICE Rank bestOfOwnPieces(int row) const {
    Rank best = 0;
    _Pragma("unroll 8") for (int piece = threadIdx.x % Warp; piece < pieces; piece += Warp) {
      const Rank rank = ranks[size_t(row) * pieces + piece];
      if (rank > best) best = rank;
    }
    return best;
  }
};

constexpr int ScanThreads = 128;

// A warp for each piece of row y.
__global__ __launch_bounds__(ScanThreads) void rankPieces(const __grid_constant__ ScanArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int row = blockIdx.y, piece = (blockIdx.x * ScanThreads + threadIdx.x) / Warp;
  if (piece >= arguments.pieces) return;
  const Rank best = arguments.bestOfPiece(row, piece, AboveAll);
  if (threadIdx.x % Warp == 0) arguments.ranks[size_t(row) * arguments.pieces + piece] = best;
}

// Half a warp for each piece of row y.
__global__ __launch_bounds__(ScanThreads) void sumPieces(const __grid_constant__ ScanArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int row = blockIdx.y, piece = (blockIdx.x * ScanThreads + threadIdx.x) / Lanes;
  const float* logits = arguments.logits[row];
  const float best = logits[numberOf(bestOfWarp(arguments.bestOfOwnPieces(row)))];
  float mass = 0, moment = 0;
  TS_UNROLL for (int step = 0; step < PieceInputs / Lanes; step++) {
    const int token = piece * PieceInputs + step * Lanes + threadIdx.x % Lanes;
    const float distance = (token < arguments.logits.width ? logits[token] : -INFINITY) - best, weight = exp(distance);
    mass += weight;
    moment += weight * max(ExpFloor, distance);
  }
  const PieceSums sums{sumLanes(mass), sumLanes(moment)};
  if (threadIdx.x % Lanes == 0 && piece < arguments.pieces)
    arguments.sums[size_t(row) * arguments.pieces + piece] = sums;
}

TS_DEVICE void listBest(const ScanArguments& arguments, int row, int count, Candidate* list) {
  Rank own = arguments.bestOfOwnPieces(row), best = bestOfWarp(own);
  for (int place = 0;; best = bestOfWarp(own)) {
    const int token = numberOf(best), piece = token / PieceInputs;
    if (threadIdx.x == 0) list[place] = {token, arguments.logits[row][token]};
    if (++place == count) return;
    const Rank next = arguments.bestOfPiece(row, piece, best);
    if (piece % Warp != int(threadIdx.x)) continue;
    arguments.ranks[size_t(row) * arguments.pieces + piece] = next;
    own = arguments.bestOfOwnPieces(row);
  }
}

// The pieces are added in order, in float64. Every thread of the warp does so, from loads that they share out.
TS_DEVICE ScanSums addPieces(const ScanArguments& arguments, int row) {
  ScanSums total = {};
  for (int first = 0; arguments.sums && first < arguments.pieces; first += Warp) {
    const int piece = first + threadIdx.x % Warp;
    const PieceSums own =
        piece < arguments.pieces ? arguments.sums[size_t(row) * arguments.pieces + piece] : PieceSums{};
    TS_UNROLL for (int lane = 0; lane < Warp; lane++) {
      total.mass += __shfl_sync(0xffffffff, own.mass, lane);
      total.moment += __shfl_sync(0xffffffff, own.moment, lane);
    }
  }
  return total;
}

// Two warps for each row.
__global__ __launch_bounds__(2 * Warp, 1) void finishScans(const __grid_constant__ ScanArguments arguments) {
  allowNextKernel();
  const Row& row = arguments.rows[blockIdx.x];
  ScanSums* result = row.result;
  const int topK = row.topK;
  awaitEarlierKernels();
  if (topK == 0) return;
  if (threadIdx.x >= Warp) {
    const ScanSums sums = addPieces(arguments, blockIdx.x);
    if (threadIdx.x == Warp) *result = sums;
    return;
  }
  listBest(arguments, blockIdx.x, topK, reinterpret_cast<Candidate*>(result + 1));
}

}  // namespace tokenstep::cuda
