// A model as a backend sees it. It mirrors Plan in @tokenstep/models, which documents each field. `checkPlan` there has
// made sure that every shape fits, so kernels check nothing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format.h"
#include "operation_table.h"
#include "system/open_file.h"

namespace tokenstep {

enum class Transform { None, PlusOne, MinusExp };

// Scales that a file keeps apart from their matrix: one for each block of its rows and columns, row by row.
struct BlockScales {
  std::string path;
  uint64_t offset;
  const Format* format;
  int blockRows, blockColumns;
  // The whole matrix, of which a part may be any view.
  uint64_t matrixOffset;
  int matrixColumns;
  std::shared_ptr<const OpenFile> file = nullptr;  // as a part's
};

struct WeightPart {
  std::string path;
  uint64_t offset;
  std::optional<BlockScales> scales;
  std::shared_ptr<const OpenFile> file = nullptr;  // for a weight that stays on disk
};

struct Weight {
  std::string name;
  std::vector<WeightPart> parts;  // one, unless it is gathered
  const Format* stored;
  const Format* loaded;
  int rows, columns;
  int columnStride;  // 0 for a matrix stored row by row
  bool isVector, isTable;
  std::optional<std::vector<uint8_t>> contents;  // read in place of the file
  Transform transform;
  int slabs = 0;  // as its operations take it, or 0 if none does
  bool isOnDisk = false;

  // Whether it belongs to OffloadedWeights, and not to the backend.
  bool isOffloaded() const { return isTable || isOnDisk; }
  int slabRows() const { return slabs ? rows / slabs : rows; }
};

// Throws unless a weight's formats and parts allow it to be loaded.
void checkWeight(const Weight& weight);

// The key head that a value head of the delta rule uses.
constexpr int keyHeadOf(const Delta& op, int head) {
  return op.sharing == Delta::Sharing::Tiled ? head % op.keyHeads : head / (op.valueHeads / op.keyHeads);
}

// Where a head of Mamba-2 finds its B in the input.
constexpr int keyStart(const Mamba& op, int head) {
  return op.heads * op.valueSize + head / (op.heads / op.groups) * op.keySize;
}

struct Entry {
  bool isMain;
  std::vector<BufferId> inputs;
  std::vector<Operation> operations;
  BufferId output;
  size_t statefulCount, outputStart;
  int maxRows, lookBack;
  bool isBidirectional;

  // An entry that keeps nothing takes chunks without pages or states.
  bool usesCache() const { return statefulCount > 0; }
};

// What one attention operation keeps for each position.
struct CacheShape {
  int heads, headSize, valueSize;
};

// A cache group of the kind `full` or `window`. Each of its pages holds some positions of all of its caches.
struct PageGroup {
  int window;  // INT32_MAX for `full`
  std::vector<CacheShape> caches;
};

struct Plan {
  std::vector<Weight> weights;
  std::map<std::string, BufferId> bufferIds;
  std::vector<int> bufferWidths;
  std::vector<std::vector<float>> ropeTables;
  std::vector<PageGroup> pageGroups;
  std::vector<StatePlace> stateParts;
  size_t stateFloats = 0;  // the size of a state, or 0 if the plan has no `state` group
  std::map<std::string, Entry> entries;
  int tokenLimit, positionLimit;
  int batchRows;  // BatchRows, or more for a plan that keeps nothing and has no slabs
  size_t expertCacheBytes = 0;
  bool hasWeightsOnDisk = false;

  bool hasAttention() const { return !pageGroups.empty(); }

  // The angle of a pair at a position, for `rotation`.
  double angle(int position, float frequency) const {
    return hasAttention() ? float(position) * frequency : double(position) * frequency;
  }
};

}  // namespace tokenstep
