// The recurrences of recipe/recurrence.h. A block holds up to 256 key dimensions of 32 columns of one head's matrix in
// shared memory, through all of a chunk's rows. Its four warps fetch a row each, and then the first advances over those
// rows with a thread for each column. In a state, a head's matrix is [key dimension][column, padded to whole vectors].
#pragma once

#include <algorithm>

#include "device_batch.h"
#include "kernels/lanes.h"
#include "recipe/recurrence.h"

namespace tokenstep::cuda {

constexpr int RecurrenceWarps = 4, RecurrenceThreads = RecurrenceWarps * Warp;
static_assert(MaxKeySize <= PieceInputs);

// One row, for one block. Keys are padded with zeros to a multiple of four.
struct alignas(16) FetchedRow {
  float key[PieceInputs], query[PieceInputs], values[Warp];
  DeltaGates gates;
};

// Four key dimensions of each column.
using StateQuads = float[Warp][4];

constexpr size_t recurrenceSharedBytes(int keySize) {
  return RecurrenceWarps * sizeof(FetchedRow) + (std::min(keySize, int(PieceInputs)) + 3) / 4 * sizeof(StateQuads);
}

// The part of a head's matrix that a block holds.
struct StateTile {
  int head, piece, keys, column;
};

// Decays this thread's column, adds `change` along the key, and gives the column's product with the query.
TS_DEVICE float updateAndRead(const StateTile& tile, const FetchedRow& row, float change, StateQuads* state) {
  const float decay = row.gates.decay;
  float output = 0, quad[4], key[4], query[4];
  _Pragma("unroll 8") for (int first = 0; first < tile.keys; first += 4) {
    loadWide(quad, state[first / 4][threadIdx.x]), loadWide(key, row.key + first), loadWide(query, row.query + first);
    TS_UNROLL for (int k = 0; k < 4; k++) {
      quad[k] = deltaUpdate(quad[k], key[k], change, decay);
      output = fma(query[k], quad[k], output);
    }
    storeWide(state[first / 4][threadIdx.x], quad);
  }
  return output;
}

struct DeltaRule {
  Delta op;
  const float *rates, *biases;

  // For a whole warp, whose halves take the query and the key. The inputs are those of a journal row.
  TS_DEVICE void fetch(const StateTile& tile, const float* const (&inputs)[3], FetchedRow& row) const {
    const bool isKey = threadIdx.x % Warp >= Lanes;
    const int keys = op.keyHeads * op.keySize, lane = threadIdx.x % Lanes;
    const float* from = inputs[0] + (isKey ? keys : 0) + keyHeadOf(op, tile.head) * op.keySize;
    const float value = tile.column < op.valueSize ? inputs[0][2 * keys + tile.head * op.valueSize + tile.column] : 0;
    const float alpha = inputs[1][tile.head], beta = inputs[2][tile.head];
    float own[MaxKeySize / Lanes], squares = 0;
    TS_UNROLL for (int step = 0; step < MaxKeySize / Lanes; step++) {
      own[step] = step * Lanes + lane < op.keySize ? from[step * Lanes + lane] : 0;
    }
    TS_UNROLL for (float element : own) squares = fma(element, element, squares);
    squares = sumLanes(squares);
    const float factor = isKey ? unitFactor(squares, op.epsilon) : queryFactor(squares, op.epsilon, op.keySize);
    TS_UNROLL for (int step = 0; step < MaxKeySize / Lanes; step++) {
      (isKey ? row.key : row.query)[step * Lanes + lane] = step * Lanes + lane < op.keySize ? own[step] * factor : 0;
    }
    row.values[threadIdx.x % Warp] = value;
    if (threadIdx.x % Warp == 0) row.gates = deltaGates(alpha, beta, rates[tile.head], biases[tile.head]);
  }

  TS_DEVICE float advance(const StateTile& tile, const FetchedRow& row, StateQuads* state) const {
    float recalled = 0, quad[4], key[4];
    _Pragma("unroll 8") for (int first = 0; first < tile.keys; first += 4) {
      loadWide(quad, state[first / 4][threadIdx.x]), loadWide(key, row.key + first);
      TS_UNROLL for (int k = 0; k < 4; k++) recalled = fma(key[k], quad[k], recalled);
    }
    return updateAndRead(tile, row, deltaChange(row.values[threadIdx.x], recalled, row.gates), state);
  }
};

struct MambaRule {
  Mamba op;
  const float *rates, *biases, *skips;

  TS_DEVICE void fetch(const StateTile& tile, const float* const (&inputs)[3], FetchedRow& row) const {
    const float *key = inputs[0] + keyStart(op, tile.head), *query = key + op.groups * op.keySize;
    TS_UNROLL for (int step = 0; step < MaxKeySize / Warp; step++) {
      const int index = step * Warp + threadIdx.x % Warp;
      row.key[index] = index < tile.keys ? key[index] : 0;
      row.query[index] = index < tile.keys ? query[index] : 0;
    }
    row.values[threadIdx.x % Warp] = tile.column < op.valueSize ? inputs[0][tile.head * op.valueSize + tile.column] : 0;
    if (threadIdx.x % Warp == 0) row.gates = mambaGates(inputs[1][tile.head], rates[tile.head], biases[tile.head]);
  }

  TS_DEVICE float advance(const StateTile& tile, const FetchedRow& row, StateQuads* state) const {
    const float value = row.values[threadIdx.x];
    return fma(skips[tile.head], value, updateAndRead(tile, row, value * row.gates.strength, state));
  }
};

struct HebbianRule {
  Hebbian op;
  const float* decays;

  TS_DEVICE void fetch(const StateTile& tile, const float* const (&inputs)[3], FetchedRow& row) const {
    const float* key = inputs[0] + size_t(tile.head) * op.keySize + tile.piece * PieceInputs;
    TS_UNROLL for (int step = 0; step < PieceInputs / Warp; step++) {
      const int index = step * Warp + threadIdx.x % Warp;
      row.key[index] = index < tile.keys ? key[index] : 0;
    }
    row.values[threadIdx.x % Warp] = tile.column < op.valueSize ? inputs[1][tile.column] : 0;
  }

  TS_DEVICE float advance(const StateTile& tile, const FetchedRow& row, StateQuads* state) const {
    const float value = row.values[threadIdx.x], decay = decays[tile.head];
    float output = 0, quad[4], key[4];
    _Pragma("unroll 8") for (int first = 0; first < tile.keys; first += 4) {
      loadWide(quad, state[first / 4][threadIdx.x]), loadWide(key, row.key + first);
      TS_UNROLL for (int k = 0; k < 4; k++) {
        output = fma(key[k], quad[k], output);
        quad[k] = hebbianUpdate(quad[k], key[k], value, decay);
      }
      storeWide(state[first / 4][threadIdx.x], quad);
    }
    return output;
  }
};

template <class Rule>
struct RecurrenceArguments {
  Rule rule;
  const DeviceChunk* chunks;
  Buffer inputs[3];  // a journal row is these end to end; the last may have no width
  Buffer output;     // a row is [piece][head][column]
  int heads, pieces;

  TS_DEVICE size_t journal(int row) const {
    return rule.op.state.offset + rule.op.state.memory + row * rule.op.state.journalRow;
  }

  // The blocks of a chunk share this.
  TS_DEVICE void writeJournal(const DeviceChunk& chunk) const {
    for (int step = 0; step < chunk.rows; step++) {
      float* to = chunk.to + journal(step);
      TS_UNROLL for (const Buffer& input : inputs) {
        for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < input.width; index += gridDim.x * blockDim.x)
          to[index] = input[chunk.row(step)][index];
        to += input.width;
      }
    }
  }
};

// Block (x, y) takes tile x of chunk y.
template <class Rule>
__global__ __launch_bounds__(RecurrenceThreads) void recur(
    const __grid_constant__ RecurrenceArguments<Rule> arguments) {
  allowNextKernel();
  const auto& op = arguments.rule.op;
  const DeviceChunk chunk = arguments.chunks[blockIdx.y];
  const int columnTiles = (op.valueSize + Warp - 1) / Warp, warp = threadIdx.x / Warp, lane = threadIdx.x % Warp;
  const int piece = blockIdx.x / columnTiles % arguments.pieces;
  const StateTile tile{int(blockIdx.x / columnTiles / arguments.pieces), piece,
                       lesser(PieceInputs, op.keySize - piece * PieceInputs),
                       int(blockIdx.x % columnTiles * Warp + lane)};
  const size_t stride = (op.valueSize + Lanes - 1) / Lanes * Lanes;
  const size_t corner = op.state.offset + (size_t(tile.head) * op.keySize + piece * PieceInputs) * stride + tile.column;
  const auto isReal = [&](int key) { return key < tile.keys && tile.column < op.valueSize; };
  FetchedRow* fetched = sharedMemory<FetchedRow>();
  auto* state = reinterpret_cast<StateQuads*>(fetched + RecurrenceWarps);

  // No kernel of this batch writes the state that it starts from.
  _Pragma("unroll 8") for (int first = 4 * warp; first < tile.keys; first += 4 * RecurrenceWarps) {
    float quad[4];
    TS_UNROLL for (int k = 0; k < 4; k++) quad[k] =
        chunk.from && isReal(first + k) ? chunk.from[corner + (first + k) * stride] : 0;
    storeWide(state[first / 4][lane], quad);
  }
  awaitEarlierKernels();
  if (chunk.journal) arguments.writeJournal(chunk);

  // Steps below zero are the replayed ones.
  const int keptAt = chunk.journal ? 0 : chunk.rows;
  for (int first = -chunk.replay, end;; first = end) {
    __syncthreads();
    for (int key = 4 * warp; first == keptAt && key < tile.keys; key += 4 * RecurrenceWarps) {
      float quad[4];
      loadWide(quad, state[key / 4][lane]);
      TS_UNROLL for (int k = 0; k < 4; k++) {
        if (isReal(key + k)) chunk.to[corner + (key + k) * stride] = quad[k];
      }
    }
    if (first == chunk.rows) return;
    end = lesser(first + RecurrenceWarps, first < keptAt ? keptAt : chunk.rows);
    if (const int step = first + warp; step < end) {
      const float* inputs[3];
      const float* journal = step < 0 ? chunk.from + arguments.journal(chunk.replay + step) : nullptr;
      TS_UNROLL for (int index = 0, offset = 0; index < 3; offset += arguments.inputs[index++].width) {
        inputs[index] = journal ? journal + offset : arguments.inputs[index][chunk.row(step)];
      }
      arguments.rule.fetch(tile, inputs, fetched[warp]);
    }
    __syncthreads();
    for (int step = first; warp == 0 && step < end; step++) {
      const float output = arguments.rule.advance(tile, fetched[step - first], state);
      if (step >= 0 && tile.column < op.valueSize)
        arguments.output[chunk.row(step)][(piece * arguments.heads + tile.head) * op.valueSize + tile.column] = output;
    }
  }
}

struct PieceSumArguments {
  Buffer pieces, output;
};

// A thread for each element of row y.
__global__ void addHebbianPieces(const __grid_constant__ PieceSumArguments arguments) {
  allowNextKernel();
  awaitEarlierKernels();
  const int width = arguments.output.width, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= width) return;
  float total = 0;
  _Pragma("unroll 8") for (int index = column; index < arguments.pieces.width; index += width) total +=
      arguments.pieces[blockIdx.y][index];
  arguments.output[blockIdx.y][column] = total;
}

}  // namespace tokenstep::cuda
