// The kernels of one instruction set. Each works on the thread that calls it, and every set gives the same bits.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "batch.h"
#include "pages.h"
#include "recipe/formats/all.h"
#include "recipe/math.h"

namespace tokenstep::cpu {

// The most that one call of `multiply` computes.
constexpr int TileOutputs = 64, TileRows = 96;
using Tile = float[TileRows][TileOutputs];

// The most that one call of `convolve` computes.
constexpr int ConvolvedChannels = 512;

// Sets tile[row][output] for `rows` inputs and the outputs of `panelCount` panels.
using Multiply = void (*)(const std::byte* panels, int panelCount, int columns, const void* const* inputs, int rows,
                          Tile& tile);

// One way to multiply, and the numbers of rows for which it may be the fastest.
struct Tiling {
  Multiply multiply = nullptr;
  int fewestRows = 0, mostRows = 0;

  constexpr bool takes(int rows) const { return fewestRows <= rows && rows <= mostRows; }
};

struct FormatKernels {
  // Both are unset for a format that takes float32 activations as they are.
  size_t (*quantizedBytes)(int columns) = nullptr;
  void (*quantize)(const float* row, int columns, void* quantized) = nullptr;
  std::array<Tiling, 12> tilings{};
  int tilingCount = 0;

  constexpr void add(Tiling tiling) { tilings.at(tilingCount++) = tiling; }

  int choices(int rows) const {
    return int(std::ranges::count_if(tilings, [&](const Tiling& tiling) { return tiling.takes(rows); }));
  }

  // Multiplies with one of the tilings that take this many rows, or with the first of them if there are too few.
  void multiply(const std::byte* panels, int panelCount, int columns, const void* const* inputs, int rows, Tile& tile,
                int choice = 0) const {
    for (const Tiling& tiling : tilings) {
      if (tiling.takes(rows) && choice-- == 0) return tiling.multiply(panels, panelCount, columns, inputs, rows, tile);
    }
    multiply(panels, panelCount, columns, inputs, rows, tile);
  }
};

// By the format's id.
using Products = std::array<FormatKernels, AllFormats::Count>;

// The way from a tile to a product's output.
struct Epilogue {
  const Tile* values;
  const Tile* gates;  // or null
  const float* bias;  // or null
  Activation activation;
  bool add;
  float* const* outputs;
  int rows, firstOutput, outputCount;
};

// One head of one row.
struct Query {
  const float* values;
  float* output;
  int position;
  const float* sink = nullptr;
};

// What one span gives one query, before it is merged: | mixed values, padded to whole vectors | peak | mass |
TS_INLINE size_t partialFloats(const HeadPlace& head) { return head.paddedSize + Lanes; }

TS_INLINE int firstInSight(int position, const Attention& op) {
  return std::max(int(op.skipsFirst && position > 0), position + 1 - op.window);
}

// One head of a text that attends to itself in both directions. Keys are transposed so that lanes are rows:
//
//   memory   | keys: [row / 16][dimension][row % 16] | values: [row][dimension, padded to whole vectors] |
struct TextHead {
  float* memory;
  int rows, size;
  int column;  // where the head starts in a row of its buffers

  TS_INLINE int paddedSize() const { return (size + Lanes - 1) / Lanes * Lanes; }
  TS_INLINE size_t keyFloats() const { return size_t(rows + Lanes - 1) / Lanes * Lanes * size; }
  TS_INLINE size_t floats() const { return keyFloats() + size_t(rows) * paddedSize(); }
  TS_INLINE float* keys(int vector) const { return memory + size_t(vector) * size * Lanes; }
  TS_INLINE float* values(int row) const { return memory + keyFloats() + size_t(row) * paddedSize(); }
};

// One row of a recurrence, for one head.
struct RecurrentRow {
  const float *query, *key, *value;
  float alpha, beta;
  float* output;  // null for a row that is replayed
};

// One head of one chunk.
struct RecurrentHead {
  const float* from;  // null for zeros
  float* to;
  std::span<const RecurrentRow> rows;
  int keptRows;  // `to` gets the matrix as it is after this many
};

struct Kernels {
  Products formats;
  void (*finishTile)(const Epilogue& epilogue);
  void (*norm)(const Norm& op, const float* input, const float* weight, const float* bias, float* output);
  // `rotations` is the cosine of each pair, then the sine of each.
  void (*rope)(const Rope& op, const float* rotations, int pairs, float* row, int width);
  void (*storeHead)(const HeadPlace& head, const float* key, const float* value, Half* page, int slot);
  // The queries belong to one sequence and one key head, and come in the order of their positions.
  // With `span`, which they must all have in sight, their outputs are that span's partials.
  void (*attend)(const HeadPlace& head, Half* const* pages, std::span<const Query> queries, const Attention& op,
                 std::optional<int> span);
  // The partials of `count` spans, end to end, give what `attend` gives in one go. The first is overwritten.
  void (*mergePartials)(const HeadPlace& head, float* partials, int count, const float* sink, float* output);
  void (*gate)(const Gate& op, const float* input, const float* gate, bool isShared, int width, float* output);
  // `factor` is all that applies to the whole row, and `weights` may be null.
  void (*scale)(const Scale& op, const float* input, float factor, const float* weights, int width, float* output);
  // One block.
  void (*hadamard)(const Hadamard& op, const float* input, const float* signs, float* output);
  void (*mix)(const Mix& op, const float* input, std::span<const float> weights, int width, float* output);
  // Channels `first` to `end`. The inputs start `(tapCount - 1) * dilation` rows before the outputs.
  void (*convolve)(const Convolve& op, const float* taps, const float* bias, const float* const* inputs,
                   std::span<float* const> outputs, int first, int end);
  void (*delta)(const Delta& op, const RecurrentHead& head, float rate, float bias);
  // A row's `alpha` is its step.
  void (*mamba)(const Mamba& op, const RecurrentHead& head, float rate, float bias, float skip);
  // The vectors of value columns from `first` to `end`.
  void (*hebbian)(const Hebbian& op, const RecurrentHead& head, float decay, int first, int end);
  // The first token from `first` whose logit is NaN or above `bar`, or else `count`.
  int (*findAbove)(const float* logits, int first, int count, float bar);
  // Adds to the mass and the moment of a scan whose topK is known.
  void (*sumMass)(const float* logits, int count, RowScan& scan);
  // Fills a head's memory from the rows of its text.
  void (*packText)(const TextHead& head, const float* const* keys, const float* const* values);
  // `count` rows of that text.
  void (*attendText)(const TextHead& head, const float* const* queries, float* const* outputs, int count, float scale);
  // An indexer's score. The key is padded with zeros to whole vectors.
  float (*scoreBlock)(std::span<const float> query, const Half* key, int headSize);
};

extern const Kernels ScalarKernels, Avx2Kernels, Avx512BwKernels, NeonKernels;

// The builds for extensions have only products with quantised weights. isa/choose.h joins them to the builds above.
extern const Products AvxVnniProducts, Avx512VnniProducts, I8mmProducts;

}  // namespace tokenstep::cpu
