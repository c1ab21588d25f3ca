#include "binding/read_plan.h"

#include <cstdlib>

#include "batch.h"
#include "recipe/order.h"
#include "system/memory.h"

namespace tokenstep {
namespace {

constexpr int MaxSize = 1 << 24;

int optionalSize(const Field& size, int fallback) { return size.isSet() ? size.integer(1, MaxSize) : fallback; }

// For an enumeration whose first value is None.
template <class Choice>
Choice optionalChoice(const Field& name, std::initializer_list<const char*> choices) {
  return name.isSet() ? Choice(1 + name.choice(choices)) : Choice::None;
}

uint64_t readOffset(const Field& offset) { return uint64_t(offset.number(0, 0x1p53)); }

std::optional<BlockScales> readScales(const Field& source) {
  if (!source.isSet()) return {};
  return BlockScales{.path = source["path"].text(),
                     .offset = readOffset(source["offset"]),
                     .format = &findFormat(source["format"].text()),
                     .blockRows = source["blockRows"].integer(1, MaxSize),
                     .blockColumns = source["blockColumns"].integer(1, MaxSize),
                     .matrixOffset = readOffset(source["matrixOffset"]),
                     .matrixColumns = source["matrixColumns"].integer(1, MaxSize)};
}

WeightPart readPart(const Field& source) {
  return {source["path"].text(), readOffset(source["offset"]), readScales(source["scales"])};
}

Weight readWeight(const Field& source) {
  const Format& stored = findFormat(source["format"].text());
  const int kind = source["kind"].choice({"matrix", "vector", "table"});
  return {.name = source["name"].text(),
          .parts = source["parts"].isSet() ? source["parts"].list(readPart) : std::vector{readPart(source)},
          .stored = &stored,
          .loaded = source["loadAs"].isSet() ? &findFormat(source["loadAs"].text()) : &stored,
          .rows = source["rows"].integer(1, MaxSize),
          .columns = source["columns"].integer(1, MaxSize),
          .columnStride = optionalSize(source["columnStride"], 0),
          .isVector = kind == 1,
          .isTable = kind == 2,
          .contents = source["contents"].isSet() ? std::optional(source["contents"].bytes()) : std::nullopt,
          .transform = optionalChoice<Transform>(source["transform"], {"plusOne", "minusExp"}),
          .slabs = optionalSize(source["slabs"], 0)};
}

// Fills the members of an operation, as the `read` of its struct asks. One that is absent keeps its default.
class OperationReader {
 public:
  OperationReader(const Field& source, const Plan& plan) : source_(source), plan_(plan) {}

  void buffer(const char* key, auto& member) const {
    fill(key, member, [&](const Field& name) { return name.keyOf(plan_.bufferIds); });
  }

  void weight(const char* key, auto& member) const {
    fill(key, member, [&](const Field& index) { return index.indexInto(plan_.weights); });
  }

  void ropeTable(const char* key, int& member) const { member = source_[key].indexInto(plan_.ropeTables); }

  void integer(const char* key, auto& member) const {
    fill(key, member, [](const Field& value) { return value.integer(0, INT32_MAX); });
  }

  void wideInteger(const char* key, auto& member) const {
    fill(key, member, [](const Field& digits) { return uint64_t(std::strtoull(digits.text().c_str(), nullptr, 10)); });
  }

  void number(const char* key, auto& member) const {
    fill(key, member, [](const Field& value) { return float(value.number(-1e38, 1e38)); });
  }

  void flag(const char* key, bool& member) const { member = source_[key].flag(); }

  template <class Choice>
  void choice(const char* key, Choice& member, std::initializer_list<const char*> choices) const {
    member = Choice(source_[key].choice(choices));
  }

  void activation(const char* key, Activation& member, std::initializer_list<const char*> choices) const {
    member = optionalChoice<Activation>(source_[key], choices);
  }

  template <class Record>
  void record(const char* key, std::vector<Record>& member) const {
    fill(key, member, [&](const Field& item) { return OperationReader(item, plan_).read<Record>(); });
  }

  void cache(const char* key, CachePart& member) const {
    member.group = source_[key]["group"].indexInto(plan_.pageGroups);
    member.part = source_[key]["part"].indexInto(plan_.pageGroups[member.group].caches);
  }

  void state(const char* key, StatePlace& member) const {
    member = plan_.stateParts[source_[key]["part"].indexInto(plan_.stateParts)];
  }

  Operation operation() const {
    const std::string name = source_["op"].text();
#define TS_READ(Struct, Name) \
  if (name == Name) return read<Struct>();
    TS_OPERATIONS(TS_READ)
#undef TS_READ
    throw Error("UNSUPPORTED_MODEL", "This backend lacks the operation '" + name + "': update it.");
  }

 private:
  template <class Struct>
  Struct read() const {
    Struct result;
    result.read(*this);
    return result;
  }

  void fill(const char* key, auto& member, const auto& readValue) const {
    if (const Field value = source_[key]; value.isSet()) member = readValue(value);
  }

  template <class Item>
  void fill(const char* key, std::vector<Item>& member, const auto& readItem) const {
    member = source_[key].list(readItem);
  }

  const Field& source_;
  const Plan& plan_;
};

CacheShape readCacheShape(const Field& source) {
  const int headSize = source["headSize"].integer(1, MaxHeadSize);
  const Field valueSize = source["valueSize"];
  return {source["heads"].integer(1, MaxSize), headSize, valueSize.isSet() ? valueSize.integer(1, headSize) : headSize};
}

// Lays a part out after those before it.
StatePlace placeState(const Field& source, Plan& plan) {
  const StatePlace place{plan.stateFloats, size_t(source["memory"].number(0, 0x1p53)),
                         size_t(source["journalRow"].integer(1, INT32_MAX))};
  plan.stateFloats = roundUp(place.journal(JournalRows), size_t(Lanes));
  if (plan.stateFloats < size_t(1) << 40) return place;
  throw Error("INVALID_MODEL", "The model's recurrent state is larger than any memory: check its configuration.");
}

// The groups of pages come first, so they keep their indices.
void readCacheGroups(const Field& source, Plan& plan) {
  for (const Field& group : source.list([](const Field& item) { return item; })) {
    if (group["kind"].text() == "state") {
      plan.stateParts = group["parts"].list([&](const Field& part) { return placeState(part, plan); });
    } else {
      plan.pageGroups.push_back({optionalSize(group["window"], INT32_MAX), group["parts"].list(readCacheShape)});
    }
  }
}

Entry readEntry(const Field& source, const Plan& plan) {
  Entry entry{};
  for (const std::string& name : source["inputs"].keys()) entry.inputs.push_back(plan.bufferIds.at(name));
  entry.operations =
      source["operations"].list([&](const Field& item) { return OperationReader(item, plan).operation(); });
  entry.output = source["output"].keyOf(plan.bufferIds);
  entry.outputStart = source["outputStart"].indexInto(entry.operations);
  entry.statefulCount = source["statefulCount"].integer(0, int(entry.outputStart));
  entry.maxRows = optionalSize(source["maxRows"], INT32_MAX);
  entry.lookBack = optionalSize(source["lookBack"], 0);
  entry.isBidirectional = source["isBidirectional"].flag();
  return entry;
}

}  // namespace

Plan readPlan(const Field& source) {
  Plan plan;
  plan.weights = source["weights"].list(readWeight);
  for (const Weight& weight : plan.weights) checkWeight(weight);
  plan.ropeTables = source["ropeTables"].list([](const Field& table) {
    return table.list([](const Field& frequency) { return float(frequency.number(0, 1e3)); });
  });
  for (const std::string& name : source["buffers"].keys()) {
    plan.bufferIds[name] = BufferId(plan.bufferWidths.size());
    plan.bufferWidths.push_back(source["buffers"][name].integer(1, MaxSize));
  }
  plan.tokenLimit = source["tokenLimit"].integer(1, MaxSize);
  plan.positionLimit = source["positionLimit"].integer(1, INT32_MAX);
  readCacheGroups(source["cacheGroups"], plan);
  plan.batchRows = source["textRows"].isSet() ? source["textRows"].integer(BatchRows, MaxTextRows) : BatchRows;
  for (const std::string& name : source["entries"].keys())
    plan.entries[name] = readEntry(source["entries"][name], plan);
  source["entries"].check(plan.entries.contains("main"));
  plan.entries["main"].isMain = true;
  return plan;
}

void readOffload(const Field& source, Plan& plan) {
  if (!source.isSet()) return;
  plan.expertCacheBytes = size_t(source["cacheBytes"].number(0, 0x1p53));
  for (WeightId id : source["onDisk"].indices(int(plan.weights.size()))) {
    Weight& weight = plan.weights[id];
    source.check(!weight.isVector && !weight.contents);
    weight.isOnDisk = plan.hasWeightsOnDisk = true;
  }
}

}  // namespace tokenstep
