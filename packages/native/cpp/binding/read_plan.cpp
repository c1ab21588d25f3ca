#include "binding/read_plan.h"

#include <map>

namespace tokenstep {
namespace {

constexpr int MaxSize = 1 << 24;

int optionalSize(const Field& size, int fallback) { return size.isSet() ? size.integer(1, MaxSize) : fallback; }

float optionalScale(const Field& scale) { return scale.isSet() ? float(scale.number(0, 1e6)) : 1; }

// For an enumeration whose first value is None.
template <class Choice>
Choice optionalChoice(const Field& name, std::initializer_list<const char*> choices) {
  return name.isSet() ? Choice(1 + name.choice(choices)) : Choice::None;
}

Activation readActivation(const Field& source) {
  return optionalChoice<Activation>(source["activation"], {"silu", "gelu", "relu", "sigmoid"});
}

WeightPart readPart(const Field& source) {
  return {source["path"].text(), uint64_t(source["offset"].number(0, 0x1p53))};
}

Weight readWeight(const Field& source) {
  const Format& stored = findFormat(source["format"].text());
  return {.name = source["name"].text(),
          .parts = source["parts"].isSet() ? source["parts"].list(readPart) : std::vector{readPart(source)},
          .stored = &stored,
          .loaded = source["loadAs"].isSet() ? &findFormat(source["loadAs"].text()) : &stored,
          .rows = source["rows"].integer(1, MaxSize),
          .columns = source["columns"].integer(1, MaxSize),
          .columnStride = optionalSize(source["columnStride"], 0),
          .isVector = source["kind"].choice({"matrix", "vector"}) == 1,
          .contents = source["contents"].isSet() ? std::optional(source["contents"].bytes()) : std::nullopt,
          .transform = optionalChoice<Transform>(source["transform"], {"plusOne", "minusExp"})};
}

struct OperationReader {
  const Plan& plan;
  const std::map<std::string, BufferId>& buffers;

  BufferId buffer(const Field& name) const {
    const auto found = buffers.find(name.text());
    name.check(found != buffers.end());
    return found->second;
  }

  std::optional<BufferId> optionalBuffer(const Field& name) const {
    return name.isSet() ? std::optional(buffer(name)) : std::nullopt;
  }

  WeightId weight(const Field& id) const { return id.indexInto(plan.weights); }

  std::optional<WeightId> optionalWeight(const Field& id) const {
    return id.isSet() ? std::optional(weight(id)) : std::nullopt;
  }

  Product product(const Field& source) const {
    return {weight(source["weight"]), optionalWeight(source["bias"]), optionalWeight(source["gate"]),
            readActivation(source),   buffer(source["output"]),       source["add"].flag()};
  }

  Operation operator()(const Field& op) const {
    const std::string name = op["op"].text();
    const auto input = [&] { return buffer(op["input"]); };
    const auto output = [&] { return buffer(op["output"]); };
    const bool add = op["add"].flag();
    if (name == "embed") {
      return Embed{weight(op["table"]), output(), op["by"].choice({"token", "position"}) == 1, add,
                   optionalScale(op["scale"])};
    }
    if (name == "norm") {
      return Norm{input(),
                  output(),
                  optionalWeight(op["weight"]),
                  optionalWeight(op["bias"]),
                  op["kind"].choice({"rms", "layer"}) == 1,
                  add,
                  float(op["epsilon"].number(0, 1)),
                  optionalSize(op["size"], 0)};
    }
    if (name == "matmul") {
      return Matmul{input(), op["products"].list([&](const Field& item) { return product(item); }),
                    optionalSize(op["slabs"], 1), optionalBuffer(op["choices"])};
    }
    if (name == "rope") {
      return Rope{buffer(op["buffer"]), op["table"].indexInto(plan.ropeTables), op["headSize"].integer(2, MaxSize),
                  op["pairs"].choice({"halves", "adjacent"}) == 1, optionalScale(op["scale"])};
    }
    if (name == "attention") {
      return Attention{buffer(op["query"]),
                       buffer(op["key"]),
                       buffer(op["value"]),
                       output(),
                       op["headSize"].integer(1, MaxHeadSize),
                       float(op["scale"].number(0, 1e6)),
                       optionalSize(op["window"], INT32_MAX),
                       op["storeOnly"].flag(),
                       op["cache"].isSet() ? op["cache"].text() : ""};
    }
    if (name == "gate") return Gate{input(), buffer(op["gate"]), output(), readActivation(op), add};
    if (name == "concat") return Concat{op["inputs"].list([&](const Field& item) { return buffer(item); }), output()};
    if (name == "hadamard") {
      return Hadamard{input(), output(), weight(op["signs"]), op["size"].integer(1, MaxHadamardSize),
                      op["signed"].choice({"before", "after"}) == 1};
    }
    if (name == "route") {
      return Route{input(), buffer(op["choices"]), output(), op["count"].integer(1, MaxChoices),
                   op["over"].choice({"chosen", "all"}) == 1};
    }
    if (name == "mix") return Mix{input(), buffer(op["weights"]), output(), add};
    if (name == "convolve") return Convolve{input(), output(), weight(op["taps"]), readActivation(op)};
    if (name == "delta") {
      return Delta{input(),
                   buffer(op["alpha"]),
                   buffer(op["beta"]),
                   output(),
                   weight(op["rate"]),
                   weight(op["bias"]),
                   op["keyHeads"].integer(1, 1 << 16),
                   op["keySize"].integer(1, MaxKeySize),
                   op["sharing"].choice({"grouped", "tiled"}) == 1,
                   float(op["epsilon"].number(0, 1))};
    }
    if (name == "hebbian") return Hebbian{buffer(op["key"]), buffer(op["value"]), output(), weight(op["decay"])};
    op["op"].check(name == "delay");
    return Delay{optionalBuffer(op["input"]), optionalBuffer(op["output"])};
  }
};

}  // namespace

Plan readPlan(const Field& source) {
  Plan plan;
  plan.weights = source["weights"].list(readWeight);
  plan.ropeTables = source["ropeTables"].list([](const Field& table) {
    return table.list([](const Field& frequency) { return float(frequency.number(0, 1e3)); });
  });
  std::map<std::string, BufferId> buffers;
  for (const std::string& name : source["buffers"].keys()) {
    buffers[name] = BufferId(plan.bufferWidths.size());
    plan.bufferWidths.push_back(source["buffers"][name].integer(1, MaxSize));
  }

  const OperationReader reader{plan, buffers};
  for (const std::string& name : source["entries"].keys()) {
    const Field entry = source["entries"][name];
    plan.entries[name] = {entry["operations"].list(reader), reader.buffer(entry["output"])};
  }
  checkPlan(plan);
  return plan;
}

}  // namespace tokenstep
