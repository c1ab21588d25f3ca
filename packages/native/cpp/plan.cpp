#include "plan.h"

#include <algorithm>
#include <bit>
#include <set>

#include "error.h"
#include "recipe/order.h"
#include "system/memory.h"

namespace tokenstep {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw Error("INVALID_MODEL", "The model's shapes do not fit: " + what + ". Check its configuration.");
}

void checkWeight(const Weight& weight) {
  require(weight.columns % weight.stored->blockInputs == 0 && weight.columns % weight.loaded->blockInputs == 0,
          "the rows of " + weight.name + " are not whole blocks");
  if (weight.transform == Transform::None) {
    require(weight.loaded == weight.stored || weight.loaded->encode, weight.name + " cannot be converted");
  } else {
    require(weight.isVector && weight.loaded == &findFormat("f32"), weight.name + " cannot be transformed");
  }
  require(!weight.isVector || weight.rows == 1, weight.name + " is not a vector");
  const int parts = int(weight.parts.size());
  require(parts > 0 && (weight.isVector ? weight.columns / weight.stored->blockInputs : weight.rows) % parts == 0,
          weight.name + " is not in equal parts");
  require(!weight.columnStride ||
              (!weight.isVector && weight.stored->blockInputs == 1 && weight.columnStride >= weight.rows / parts),
          weight.name + " cannot be stored by columns");
}

// Checks operations in order, and fills in what follows from their shapes.
class Checker {
 public:
  explicit Checker(Plan& plan) : plan_(plan) {}

  void check(Entry& entry, bool isMain) {
    written_.clear();
    choices_.clear();
    isMain_ = isMain;
    for (size_t index = 0; index < entry.operations.size(); index++) {
      keeps_ = false;
      std::visit(*this, entry.operations[index]);
      if (const auto* delay = std::get_if<Delay>(&entry.operations[index]))
        entry.isSingleRow |= !delay->input || !delay->output;
      if (!keeps_) continue;
      require(!written_.contains(entry.output), "the output is written before the last state is kept");
      entry.statefulCount = index + 1;
    }
    read(entry.output);
  }

  void operator()(const Embed& op) {
    const Weight& table = matrix(op.table, 1);
    write(op.output, table.columns, op.add, table.name);
    int& limit = op.byPosition ? plan_.positionLimit : plan_.tokenLimit;
    limit = std::min(limit, table.rows);
  }

  void operator()(Norm& op) {
    const std::string name = op.weight ? plan_.weights[*op.weight].name : "a norm";
    if (!op.size) op.size = op.weight ? vector(*op.weight) : read(op.input);
    require(read(op.input) % op.size == 0, name + " does not divide its input");
    if (op.weight) checkVector(*op.weight, op.size);
    if (op.bias) checkVector(*op.bias, op.size);
    write(op.output, read(op.input), op.add, name);
  }

  void operator()(Matmul& op) {
    std::set<BufferId> used{op.input, op.choices.value_or(op.input)};
    require(!op.products.empty(), "a matmul has no products");
    require(!op.choices || choices_[*op.choices] == op.slabs, "a matmul's choices are not a route's among its slabs");
    op.segments = op.choices ? read(*op.choices) : op.slabs;
    op.sharesInput = plan_.weights[op.products[0].weight].columns == read(op.input);
    for (const Product& product : op.products) {
      const Weight& weight = matrix(product.weight, op.slabs);
      const Weight& gate = matrix(product.gate.value_or(product.weight), op.slabs);
      require(int64_t(weight.columns) * (op.sharesInput ? 1 : op.segments) == read(op.input),
              weight.name + " does not match its input");
      require(gate.rows == weight.rows && gate.columns == weight.columns, gate.name + " does not match " + weight.name);
      require(used.insert(product.output).second, weight.name + " writes a buffer that its operation already uses");
      require(!product.bias || op.slabs == 1, weight.name + " has both slabs and a bias");
      if (product.bias) checkVector(*product.bias, weight.rows);
      write(product.output, int64_t(weight.slabRows()) * op.segments, product.add, weight.name);
    }
  }

  void operator()(const Rope& op) {
    require(read(op.buffer) % op.headSize == 0, "a rotated buffer is not whole heads");
    require(plan_.ropeTables[op.table].size() * 2 <= size_t(op.headSize), "there are more rotations than pairs");
    write(op.buffer, read(op.buffer), false, "a rotation");
  }

  void operator()(Attention& op) {
    const int keys = read(op.key);
    require(keys % op.headSize == 0 && read(op.value) == keys, "keys and values are not the same whole heads");
    require(read(op.query) % keys == 0, "the query heads are not a multiple of the key heads");
    if (!op.storeOnly) writeApart(op.output, read(op.query), {op.query}, "attention");
    const CacheShape shape{keys / op.headSize, op.headSize};
    op.cache = int(plan_.caches.size());
    if (!op.cacheName.empty()) op.cache = caches_.try_emplace(op.cacheName, op.cache).first->second;
    require(isMain_ || op.cache < int(plan_.caches.size()), "an entry attends to a cache that main does not fill");
    if (op.cache == int(plan_.caches.size())) plan_.caches.push_back(shape);
    require(plan_.caches[op.cache] == shape, "the cache " + op.cacheName + " has two shapes");
    plan_.positionLimit = std::min(plan_.positionLimit, 1 << 24);
    keeps_ = true;
  }

  void operator()(const Gate& op) {
    require(read(op.gate) == 1 || read(op.gate) == read(op.input), "a gate does not match its input");
    write(op.output, read(op.input), op.add, "a gate");
  }

  void operator()(const Concat& op) {
    int64_t width = 0;
    for (BufferId input : op.inputs) width += read(input);
    writeApart(op.output, width, op.inputs, "a concatenation");
  }

  void operator()(const Hadamard& op) {
    require(std::has_single_bit(unsigned(op.size)) && read(op.input) % op.size == 0,
            "a Hadamard block is not a power of two that divides its input");
    checkVector(op.signs, read(op.input));
    write(op.output, read(op.input), false, "a Hadamard transform");
  }

  void operator()(const Route& op) {
    require(op.count <= read(op.input), "a route chooses more experts than there are");
    writeApart(op.output, op.count, {op.input}, "a route");
    writeApart(op.choices, op.count, {op.input, op.output}, "a route");
    choices_[op.choices] = read(op.input);
  }

  void operator()(const Mix& op) {
    require(read(op.input) % read(op.weights) == 0, "a mix does not have one weight for each segment");
    writeApart(op.output, read(op.input) / read(op.weights), {op.input, op.weights}, "a mix", op.add);
  }

  void operator()(Convolve& op) {
    const int width = read(op.input);
    op.tapCount = std::clamp(vector(op.taps) / width, 1, MaxTaps);
    checkVector(op.taps, op.tapCount * width);
    writeApart(op.output, width, {op.input}, "a convolution");
    op.state = place(size_t(op.tapCount - 1) * width, width);
  }

  void operator()(Delta& op) {
    const int values = read(op.input) - 2 * op.keyHeads * op.keySize;
    op.valueHeads = read(op.alpha);
    op.valueSize = values / op.valueHeads;
    require(
        values > 0 && values % op.valueHeads == 0 && op.valueHeads % op.keyHeads == 0 && read(op.beta) == op.valueHeads,
        "the heads of a delta rule do not match its inputs");
    checkVector(op.rate, op.valueHeads);
    checkVector(op.bias, op.valueHeads);
    writeApart(op.output, values, {op.input, op.alpha, op.beta}, "a delta rule");
    op.state =
        place(size_t(op.valueHeads) * op.keySize * roundUp(op.valueSize, Lanes), read(op.input) + 2 * op.valueHeads);
  }

  void operator()(Hebbian& op) {
    op.heads = vector(op.decay);
    require(read(op.key) % op.heads == 0, "the keys of a Hebbian rule are not whole heads");
    op.keySize = read(op.key) / op.heads;
    op.valueSize = read(op.value);
    writeApart(op.output, int64_t(op.heads) * op.valueSize, {op.key, op.value}, "a Hebbian rule");
    op.state = place(size_t(read(op.key)) * roundUp(op.valueSize, Lanes), read(op.key) + op.valueSize);
  }

  void operator()(Delay& op) {
    require(isMain_ ? op.input && op.output && !delay_ : (op.input || op.output) && delay_,
            "main does not have exactly one delay, with an input and an output");
    if (isMain_) delay_ = place(read(*op.input), read(*op.input));
    op.state = *delay_;
    require(!op.input || size_t(read(*op.input)) == op.state.memory, "the delays differ in width");
    if (op.output) writeApart(*op.output, int64_t(op.state.memory), {op.input.value_or(-1)}, "a delay");
    keeps_ = true;
  }

 private:
  // The width of a buffer that an operation reads. One never written would hold another batch's values.
  int read(BufferId buffer) const {
    require(written_.contains(buffer), "a buffer is read before it is written");
    return plan_.bufferWidths[buffer];
  }

  void write(BufferId buffer, int64_t width, bool add, const std::string& writer) {
    require((add ? read(buffer) : plan_.bufferWidths[buffer]) == width, writer + " does not match its output");
    written_.insert(buffer);
    choices_.erase(buffer);
  }

  void writeApart(BufferId buffer, int64_t width, const std::vector<BufferId>& inputs, const std::string& writer,
                  bool add = false) {
    require(!std::ranges::count(inputs, buffer), writer + " writes over its input");
    write(buffer, width, add, writer);
  }

  const Weight& matrix(WeightId id, int slabs) {
    Weight& weight = plan_.weights[id];
    require(!weight.isVector, weight.name + " is not a matrix");
    if (!weight.slabs) weight.slabs = slabs;
    require(weight.slabs == slabs && weight.rows % slabs == 0, weight.name + " is not in equal slabs");
    return weight;
  }

  // The length of a vector.
  int vector(WeightId id) const {
    require(plan_.weights[id].isVector, plan_.weights[id].name + " is not a vector");
    return plan_.weights[id].columns;
  }

  void checkVector(WeightId id, int length) const {
    require(vector(id) == length, plan_.weights[id].name + " is not a vector of " + std::to_string(length));
  }

  StatePlace place(size_t memory, size_t journalRow) {
    require(isMain_, "an entry other than main has a recurrence");
    const StatePlace state{plan_.stateFloats, memory, journalRow};
    plan_.stateFloats = roundUp(state.journal(JournalRows), size_t(Lanes));
    require(plan_.stateFloats < size_t(1) << 40, "the recurrent state is larger than any memory");
    keeps_ = true;
    return state;
  }

  Plan& plan_;
  std::map<std::string, int> caches_;
  std::optional<StatePlace> delay_;

  // Of the entry in hand.
  bool isMain_ = false;
  std::set<BufferId> written_;
  std::map<BufferId, int> choices_;  // for a buffer that a route wrote last, the number of its experts
  bool keeps_ = false;               // whether the operation in hand touches a cache or a state
};

}  // namespace

void checkPlan(Plan& plan) {
  for (const Weight& weight : plan.weights) checkWeight(weight);
  Checker checker(plan);
  // Main lays out the state, so it goes first.
  require(plan.entries.contains("main"), "there is no entry named main");
  checker.check(plan.entries["main"], true);
  for (auto& [name, entry] : plan.entries) {
    if (name != "main") checker.check(entry, false);
  }
}

}  // namespace tokenstep
