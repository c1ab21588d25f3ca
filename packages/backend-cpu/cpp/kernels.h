// The kernels of one instruction set. Each works on the thread that calls it, and every set gives the same bits.
#pragma once

#include <array>
#include <span>

#include "batch.h"
#include "pages.h"
#include "recipe/formats/all.h"
#include "recipe/math.h"

namespace tokenstep::cpu {

// The most that one call of `multiply` computes.
constexpr int TileOutputs = 64, TileRows = 96;
using Tile = float[TileRows][TileOutputs];

struct FormatKernels {
  // Both are unset for a format that takes float32 activations as they are.
  size_t (*quantizedBytes)(int columns);
  void (*quantize)(const float* row, int columns, void* quantized);
  // Sets tile[row][output] for `rows` inputs and the outputs of `panelCount` panels.
  void (*multiply)(const std::byte* panels, int panelCount, int columns, const void* const* inputs, int rows,
                   Tile& tile);
};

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
};

struct Kernels {
  std::array<FormatKernels, AllFormats::Count> formats;
  void (*finishTile)(const Epilogue& epilogue);
  void (*norm)(const Norm& op, const float* input, int size, const float* weight, const float* bias, float* output);
  // `rotations` is the cosine of each pair, then the sine of each.
  void (*rope)(const Rope& op, const float* rotations, int pairs, float* row, int width);
  void (*storeHead)(const HeadPlace& head, const float* key, const float* value, Half* page, int slot);
  // The queries belong to one sequence and one key head, and come in the order of their positions.
  void (*attend)(const HeadPlace& head, Half* const* pages, std::span<const Query> queries, float scale);
  // The first token from `first` whose logit is NaN or above `bar`, or else `count`.
  int (*findAbove)(const float* logits, int first, int count, float bar);
  // Adds to the mass and the moment of a scan whose topK is known.
  void (*sumMass)(const float* logits, int count, RowScan& scan);
};

extern const Kernels ScalarKernels, Avx2Kernels, Avx512Kernels;

}  // namespace tokenstep::cpu
