// A model as a backend sees it. It mirrors plan.ts in @tokenstep/models, which documents each field.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "format.h"
#include "recipe/math.h"

namespace tokenstep {

constexpr int MaxHeadSize = 512;

// Places in the plan's lists.
using WeightId = int;
using BufferId = int;

struct Weight {
  std::string name, path;
  uint64_t offset;
  const Format* stored;
  const Format* loaded;
  int rows, columns;
  int columnStride;  // 0 for a matrix stored row by row
  bool isVector;
  std::optional<std::vector<uint8_t>> contents;  // read in place of the file
};

struct Embed {
  WeightId table;
  BufferId output;
  bool byPosition, add;
};

struct Norm {
  BufferId input, output;
  WeightId weight;
  std::optional<WeightId> bias;
  bool subtractMean;
  float epsilon;
};

struct Product {
  WeightId weight;
  std::optional<WeightId> bias, gate;
  Activation activation;
  BufferId output;
  bool add;
};

struct Matmul {
  BufferId input;
  std::vector<Product> products;
};

struct Rope {
  BufferId buffer;
  int table, headSize;
  bool adjacentPairs;
};

struct Attention {
  BufferId query, key, value, output;
  int headSize;
  float scale;
  int cache;  // its place in Plan::caches
};

using Operation = std::variant<Embed, Norm, Matmul, Rope, Attention>;

struct Entry {
  std::vector<Operation> operations;
  BufferId output;
  // The operations up to the last attention, which every row needs. The output is written after them.
  size_t statefulCount = 0;
};

// What one attention operation keeps for each position.
struct CacheShape {
  int heads, headSize;
};

struct Plan {
  std::vector<Weight> weights;
  std::vector<int> bufferWidths;
  std::vector<std::vector<float>> ropeTables;
  std::vector<CacheShape> caches;
  std::map<std::string, Entry> entries;
  // Every table has a row for a token, or a position, below these.
  int tokenLimit = 1 << 24, positionLimit = 1 << 24;
};

// Throws unless every shape in the plan fits, so that kernels need check nothing. Fills in what follows from them.
void checkPlan(Plan& plan);

}  // namespace tokenstep
