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

constexpr int MaxHeadSize = 512, MaxKeySize = 256, MaxTaps = 8, MaxChoices = 64, MaxHadamardSize = 8192;

// The most rows whose inputs a state's journal holds.
constexpr int JournalRows = 16;

// Places in the plan's lists.
using WeightId = int;
using BufferId = int;

enum class Transform { None, PlusOne, MinusExp };

struct WeightPart {
  std::string path;
  uint64_t offset;
};

struct Weight {
  std::string name;
  std::vector<WeightPart> parts;  // one, unless it is gathered
  const Format* stored;
  const Format* loaded;
  int rows, columns;
  int columnStride;  // 0 for a matrix stored row by row
  bool isVector;
  std::optional<std::vector<uint8_t>> contents;  // read in place of the file
  Transform transform;
  int slabs = 0;  // as its operations take it, or 0 if none does

  int slabRows() const { return slabs ? rows / slabs : rows; }
};

struct Embed {
  WeightId table;
  BufferId output;
  bool byPosition, add;
  float scale;
};

struct Norm {
  BufferId input, output;
  std::optional<WeightId> weight, bias;
  bool subtractMean, add;
  float epsilon;
  int size;  // the elements that are normalised together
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
  int slabs;
  std::optional<BufferId> choices;  // it holds whole numbers below `slabs`, as floats
  int segments = 1;                 // of each output
  bool sharesInput = true;          // or the input has as many segments
};

struct Rope {
  BufferId buffer;
  int table, headSize;
  bool adjacentPairs;
  float scale;
};

struct Attention {
  BufferId query, key, value, output;
  int headSize;
  float scale;
  int window;  // INT32_MAX for none
  bool storeOnly;
  std::string cacheName;  // empty for a cache of its own
  int cache = 0;          // its place in Plan::caches
};

struct Gate {
  BufferId input, gate, output;
  Activation activation;
  bool add;
};

struct Concat {
  std::vector<BufferId> inputs;
  BufferId output;
};

struct Hadamard {
  BufferId input, output;
  WeightId signs;
  int size;
  bool signsAfter;
};

struct Route {
  BufferId input, choices, output;
  int count;
  bool overAll;
};

struct Mix {
  BufferId input, weights, output;
  bool add;
};

// One operation's part of every state, counted in floats. The layout inside the memory is a backend's own business.
//
//   offset -> | memory | journal: JournalRows rows, each the operation's inputs end to end |
struct StatePlace {
  size_t offset, memory, journalRow;

  size_t journal(int row) const { return offset + memory + row * journalRow; }
};

// Its memory is the last `tapCount - 1` input rows, oldest first, which the journal simply continues.
struct Convolve {
  BufferId input, output;
  WeightId taps;
  Activation activation;
  int tapCount = 0;
  StatePlace state = {};
};

// Its memory has room for each head's matrix with `valueSize` rounded up to whole vectors.
struct Delta {
  BufferId input, alpha, beta, output;
  WeightId rate, bias;
  int keyHeads, keySize;
  bool tiled;
  float epsilon;
  int valueHeads = 0, valueSize = 0;
  StatePlace state = {};

  constexpr int keyHeadOf(int head) const { return tiled ? head % keyHeads : head / (valueHeads / keyHeads); }
};

// Its memory is as a Delta's.
struct Hebbian {
  BufferId key, value, output;
  WeightId decay;
  int heads = 0, keySize = 0, valueSize = 0;
  StatePlace state = {};
};

// Its memory is the last input row, as a Convolve's. One without an input leaves the new state alone.
struct Delay {
  std::optional<BufferId> input, output;
  StatePlace state = {};
};

using Operation = std::variant<Embed, Norm, Matmul, Rope, Attention, Gate, Concat, Hadamard, Route, Mix, Convolve,
                               Delta, Hebbian, Delay>;

struct Entry {
  std::vector<Operation> operations;
  BufferId output;
  // The operations up to the last that keeps anything, which every row needs. The output is written after them.
  size_t statefulCount = 0;
  // Whether a chunk may have only one row, since a delay is cut in two.
  bool isSingleRow = false;
};

// What one attention operation keeps for each position.
struct CacheShape {
  int heads, headSize;

  bool operator==(const CacheShape&) const = default;
};

struct Plan {
  std::vector<Weight> weights;
  std::vector<int> bufferWidths;
  std::vector<std::vector<float>> ropeTables;
  std::vector<CacheShape> caches;
  size_t stateFloats = 0;  // the size of a state, or 0 if the plan has no recurrence
  std::map<std::string, Entry> entries;
  // Every table has a row for a token, or a position, below these.
  int tokenLimit = 1 << 24, positionLimit = INT32_MAX;

  // The angle of a pair at a position, for `rotation`.
  double angle(int position, float frequency) const {
    return caches.empty() ? double(position) * frequency : float(position) * frequency;
  }
};

// Throws unless every shape in the plan fits, so that kernels need check nothing. Fills in what follows from them.
void checkPlan(Plan& plan);

}  // namespace tokenstep
