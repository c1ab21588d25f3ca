#include "binding/read_plan.h"

#include <algorithm>

namespace tokenstep {
namespace {

constexpr int MaxSize = 1 << 24;

Weight readWeight(const Field& source) {
  const Format& stored = findFormat(source["format"].text());
  return {.name = source["name"].text(),
          .path = source["path"].text(),
          .offset = uint64_t(source["offset"].number(0, 0x1p53)),
          .stored = &stored,
          .loaded = source["loadAs"].isSet() ? &findFormat(source["loadAs"].text()) : &stored,
          .rows = source["rows"].integer(1, MaxSize),
          .columns = source["columns"].integer(1, MaxSize),
          .columnStride = source["columnStride"].isSet() ? source["columnStride"].integer(1, MaxSize) : 0,
          .isVector = source["kind"].choice({"matrix", "vector"}) == 1,
          .contents = source["contents"].isSet() ? std::optional(source["contents"].bytes()) : std::nullopt};
}

struct OperationReader {
  const Plan& plan;
  const std::vector<std::string>& bufferNames;

  BufferId buffer(const Field& name) const {
    const auto found = std::ranges::find(bufferNames, name.text());
    name.check(found != bufferNames.end());
    return BufferId(found - bufferNames.begin());
  }

  WeightId weight(const Field& id) const { return id.indexInto(plan.weights); }

  std::optional<WeightId> optionalWeight(const Field& id) const {
    return id.isSet() ? std::optional(weight(id)) : std::nullopt;
  }

  Product product(const Field& source) const {
    const Field activation = source["activation"];
    return {weight(source["weight"]),
            optionalWeight(source["bias"]),
            optionalWeight(source["gate"]),
            activation.isSet() ? Activation(1 + activation.choice({"silu", "gelu"})) : Activation::None,
            buffer(source["output"]),
            source["add"].flag()};
  }

  Operation operator()(const Field& op) const {
    switch (op["op"].choice({"embed", "norm", "matmul", "rope", "attention"})) {
      case 0:
        return Embed{weight(op["table"]), buffer(op["output"]), op["by"].choice({"token", "position"}) == 1,
                     op["add"].flag()};
      case 1:
        return Norm{buffer(op["input"]),
                    buffer(op["output"]),
                    weight(op["weight"]),
                    optionalWeight(op["bias"]),
                    op["kind"].choice({"rms", "layer"}) == 1,
                    float(op["epsilon"].number(0, 1))};
      case 2:
        return Matmul{buffer(op["input"]), op["products"].list([&](const Field& item) { return product(item); })};
      case 3:
        return Rope{buffer(op["buffer"]), op["table"].indexInto(plan.ropeTables),
                    op["headSize"].integer(2, MaxHeadSize), op["pairs"].choice({"halves", "adjacent"}) == 1};
      default:
        return Attention{buffer(op["query"]),
                         buffer(op["key"]),
                         buffer(op["value"]),
                         buffer(op["output"]),
                         op["headSize"].integer(1, MaxHeadSize),
                         float(op["scale"].number(0, 1e6)),
                         0};
    }
  }
};

}  // namespace

Plan readPlan(const Field& source) {
  Plan plan;
  plan.weights = source["weights"].list(readWeight);
  plan.ropeTables = source["ropeTables"].list([](const Field& table) {
    return table.list([](const Field& frequency) { return float(frequency.number(0, 1e3)); });
  });
  const std::vector<std::string> bufferNames = source["buffers"].keys();
  for (const std::string& name : bufferNames) plan.bufferWidths.push_back(source["buffers"][name].integer(1, MaxSize));

  const OperationReader reader{plan, bufferNames};
  for (const std::string& name : source["entries"].keys()) {
    const Field entry = source["entries"][name];
    plan.entries[name] = {entry["operations"].list(reader), reader.buffer(entry["output"])};
  }
  checkPlan(plan);
  return plan;
}

}  // namespace tokenstep
