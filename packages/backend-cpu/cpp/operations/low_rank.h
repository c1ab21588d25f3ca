#pragma once

#include "operations/operations.h"

namespace tokenstep::cpu {

// The low-rank changes that the variants of a batch's rows make to one matmul. variant.h has their arithmetic.
class LowRankTerms {
 public:
  // Multiplies each row's input by its `down` matrices. Without variants it does nothing.
  LowRankTerms(const Context& context, const Matmul& op);

  // Adds to a tile of a weight's sums, whose first row is `firstRow` of the batch.
  void addTo(Tile& sums, WeightId weight, int firstRow, int rows, int firstOutput, int outputs) const;

 private:
  // Neighbouring rows of one variant, and its change to one weight.
  struct Term {
    WeightId weight;
    const LowRank* change;
    int firstRow, rows;
    size_t offset;  // of their products with `down`, in floats
  };

  void multiplyDown(const Term& term, int firstRank, BufferId input) const;
  float* reduced(const Term& term, int row) const;

  const Context& context_;
  std::vector<Term> terms_;
};

}  // namespace tokenstep::cpu
