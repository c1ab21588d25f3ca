#include "plan.h"

#include <algorithm>
#include <set>

#include "error.h"

namespace tokenstep {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw Error("INVALID_MODEL", "The model's shapes do not fit: " + what + ". Check its configuration.");
}

void checkWeight(const Weight& weight) {
  require(weight.columns % weight.stored->blockInputs == 0 && weight.columns % weight.loaded->blockInputs == 0,
          "the rows of " + weight.name + " are not whole blocks");
  require(weight.loaded == weight.stored || weight.loaded->encode, weight.name + " cannot be converted");
  require(!weight.columnStride || (weight.stored->blockInputs == 1 && weight.columnStride >= weight.rows),
          weight.name + " cannot be stored by columns");
  require(!weight.isVector || weight.rows == 1, weight.name + " is not a vector");
}

class EntryChecker {
 public:
  explicit EntryChecker(Plan& plan) : plan_(plan) {}

  bool isWritten(BufferId buffer) const { return written_.contains(buffer); }

  // The width of a buffer that an operation reads. One never written would hold another batch's values.
  int read(BufferId buffer) const {
    require(isWritten(buffer), "a buffer is read before it is written");
    return plan_.bufferWidths[buffer];
  }

  void operator()(const Embed& op) {
    const Weight& table = matrix(op.table);
    write(op.output, table.columns, op.add, table.name);
    int& limit = op.byPosition ? plan_.positionLimit : plan_.tokenLimit;
    limit = std::min(limit, table.rows);
  }

  void operator()(const Norm& op) {
    const Weight& weight = plan_.weights[op.weight];
    require(weight.isVector && read(op.input) % weight.columns == 0, weight.name + " does not divide its input");
    if (op.bias) checkVector(*op.bias, weight.columns);
    write(op.output, read(op.input), false, weight.name);
  }

  void operator()(const Matmul& op) {
    std::set<BufferId> used{op.input};
    for (const Product& product : op.products) {
      const Weight &weight = matrix(product.weight), &gate = matrix(product.gate.value_or(product.weight));
      require(weight.columns == read(op.input), weight.name + " does not match its input");
      require(gate.rows == weight.rows && gate.columns == weight.columns, gate.name + " does not match " + weight.name);
      require(used.insert(product.output).second, weight.name + " writes a buffer that its operation already uses");
      if (product.bias) checkVector(*product.bias, weight.rows);
      write(product.output, weight.rows, product.add, weight.name);
    }
  }

  void operator()(const Rope& op) {
    require(read(op.buffer) % op.headSize == 0, "a rotated buffer is not whole heads");
    require(plan_.ropeTables[op.table].size() * 2 <= size_t(op.headSize), "there are more rotations than pairs");
  }

  void operator()(Attention& op) {
    const int keys = read(op.key);
    require(keys % op.headSize == 0 && read(op.value) == keys, "keys and values are not the same whole heads");
    require(read(op.query) % keys == 0, "the query heads are not a multiple of the key heads");
    require(op.output != op.query, "attention writes over its queries");
    write(op.output, read(op.query), false, "attention");
    op.cache = int(plan_.caches.size());
    plan_.caches.push_back({keys / op.headSize, op.headSize});
  }

 private:
  const Weight& matrix(WeightId id) const {
    require(!plan_.weights[id].isVector, plan_.weights[id].name + " is not a matrix");
    return plan_.weights[id];
  }

  void checkVector(WeightId id, int length) const {
    const Weight& weight = plan_.weights[id];
    require(weight.isVector && weight.columns == length, weight.name + " is not a vector of " + std::to_string(length));
  }

  void write(BufferId buffer, int width, bool add, const std::string& writer) {
    require((add ? read(buffer) : plan_.bufferWidths[buffer]) == width, writer + " does not match its output");
    written_.insert(buffer);
  }

  Plan& plan_;
  std::set<BufferId> written_;
};

}  // namespace

void checkPlan(Plan& plan) {
  for (const Weight& weight : plan.weights) checkWeight(weight);
  for (auto& [name, entry] : plan.entries) {
    EntryChecker checker(plan);
    for (size_t index = 0; index < entry.operations.size(); index++) {
      std::visit(checker, entry.operations[index]);
      if (!std::holds_alternative<Attention>(entry.operations[index])) continue;
      require(!checker.isWritten(entry.output), "the output is written before the last attention");
      entry.statefulCount = index + 1;
    }
    checker.read(entry.output);
  }
}

}  // namespace tokenstep
