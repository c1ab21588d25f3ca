#include "plan.h"

#include "error.h"

namespace tokenstep {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw Error("INVALID_MODEL", "The model's shapes do not fit: " + what + ". Check its configuration.");
}

}  // namespace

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

}  // namespace tokenstep
