#pragma once

#include "recipe/half.h"
#include "recipe/order.h"
#include "system/memory.h"
#include "variant.h"

namespace tokenstep::cpu {

// A float16 matrix in the layout of panels.h.
class HalfMatrix {
 public:
  HalfMatrix(const std::vector<float>& values, int columns);

  int columns() const { return columns_; }
  // The panel that holds a row. The later panels follow it.
  const std::byte* panel(int row) const {
    return memory_.data() + size_t(row / Lanes) * columns_ * Lanes * sizeof(Half);
  }

 private:
  int columns_;
  Memory memory_;
};

struct LowRank {
  HalfMatrix down, up;
  float scale;

  int rank() const { return up.columns(); }
};

using Variant = VariantOf<LowRank, std::vector<float>>;

void addChanges(Variant& variant, const VariantChanges& changes);

}  // namespace tokenstep::cpu
