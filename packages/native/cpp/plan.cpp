#include "plan.h"

#include "error.h"

namespace tokenstep {
namespace {

void require(bool holds, const std::string& what) {
  if (!holds) throw Error("INVALID_MODEL", "The model's shapes do not fit: " + what + ". Check its configuration.");
}

void checkScales(const Weight& weight, const WeightPart& part) {
  const std::optional<BlockScales>& scales = part.scales;
  if (weight.stored == &findFormat("e2m1")) {
    require(scales && scales->format == &findFormat("e8m0") && scales->blockRows == 1 &&
                scales->blockColumns == weight.stored->blockInputs,
            weight.name + " does not have the scales of MXFP4");
  }
  require(!scales || (!weight.stored->hasKernels() && !weight.isVector && !weight.contents &&
                      scales->format->blockInputs == 1 && scales->matrixOffset <= part.offset),
          weight.name + " cannot take its scales");
}

}  // namespace

void checkWeight(const Weight& weight) {
  require(weight.columns % weight.stored->blockInputs == 0 && weight.columns % weight.loaded->blockInputs == 0,
          "the rows of " + weight.name + " are not whole blocks");
  require(weight.loaded->hasKernels(), weight.name + " must be converted as it loads");
  for (const WeightPart& part : weight.parts) checkScales(weight, part);
  if (weight.stored == &findFormat("e2m1")) {
    require(weight.loaded == &findFormat("mxfp4") && weight.transform == Transform::None,
            weight.name + " cannot be converted");
  } else if (weight.transform == Transform::None) {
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
