#include "variants.h"

#include <algorithm>

namespace tokenstep::cpu {

HalfMatrix::HalfMatrix(const std::vector<float>& values, int columns) : columns_(columns) {
  const size_t rows = values.size() / columns, paddedRows = roundUp(rows, size_t(Lanes));
  memory_ = Memory(paddedRows * columns * sizeof(Half));
  for (size_t row = 0; row < paddedRows; row++) {
    const float* from = &values[std::min(row, rows - 1) * columns];
    Half* lane = memory_.as<Half>() + row / Lanes * columns * Lanes + row % Lanes;
    for (size_t column = 0; column < size_t(columns); column++) lane[column * Lanes] = toHalf(from[column]);
  }
}

void addChanges(Variant& variant, const VariantChanges& changes) {
  for (const auto& [weight, rank, scale, down, up] : changes.lowRanks)
    variant.lowRanks.insert_or_assign(weight, LowRank{{down, int(down.size() / rank)}, {up, rank}, scale});
  for (const auto& [buffer, after, vector] : changes.steerings) variant.steerings[after] = {buffer, vector};
}

}  // namespace tokenstep::cpu
