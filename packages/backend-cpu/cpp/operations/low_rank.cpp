#include "operations/low_rank.h"

namespace tokenstep::cpu {
namespace {

// Short enough that the threads share the rows of one prompt, and a divisor of TileRows.
constexpr int TermRows = 24;

const FormatKernels& halfKernels(const Context& context) {
  static const int format = findFormat("f16").id;
  return context.kernels.formats[format];
}

}  // namespace

LowRankTerms::LowRankTerms(const Context& context, const Matmul& op) : context_(context) {
  const std::vector<const Variant*>& variants = context.workspace.rowVariants;
  if (variants.empty() || op.slabs > 1) return;
  size_t floats = 0;
  std::vector<std::pair<int, int>> tasks;  // a term, and the first rank of a tile
  for (int first = 0, end = 1; first < context.rows(); first = end++) {
    while (end < context.rows() && end % TermRows != 0 && variants[end] == variants[first]) end++;
    if (!variants[first]) continue;
    for (const Product& product : op.products) {
      for (const std::optional<WeightId> weight : {std::optional(product.weight), product.gate}) {
        const LowRank* change = variants[first]->lowRank(weight);
        // A matmul may use one weight twice.
        const auto isSame = [&](const Term& term) { return term.change == change && term.firstRow == first; };
        if (!change || std::ranges::any_of(terms_, isSame)) continue;
        for (int rank = 0; rank < change->rank(); rank += TileOutputs) tasks.emplace_back(int(terms_.size()), rank);
        terms_.push_back({*weight, change, first, end - first, floats});
        floats += roundUp(size_t(end - first) * change->rank(), size_t(Lanes));
      }
    }
  }
  context.workspace.reduced.reserve(floats * sizeof(float));
  context.pool.forEach(int(tasks.size()),
                       [&](int task) { multiplyDown(terms_[tasks[task].first], tasks[task].second, op.input); });
}

void LowRankTerms::addTo(Tile& sums, WeightId weight, int firstRow, int rows, int firstOutput, int outputs) const {
  for (const Term& term : terms_) {
    if (term.weight != weight || term.firstRow < firstRow || term.firstRow >= firstRow + rows) continue;
    const void* inputs[TermRows];
    for (int row = 0; row < term.rows; row++) inputs[row] = reduced(term, row);
    const HalfMatrix& up = term.change->up;
    const int panels = ceilDiv(outputs, Lanes);
    alignas(CacheLine) Tile changes;
    halfKernels(context_).multiply(up.panel(firstOutput), panels, up.columns(), inputs, term.rows, changes);
    for (int row = 0; row < term.rows; row++) {
      float* sum = sums[term.firstRow - firstRow + row];
      for (int output = 0; output < panels * Lanes; output++) sum[output] += changes[row][output];
    }
  }
}

void LowRankTerms::multiplyDown(const Term& term, int firstRank, BufferId input) const {
  const void* inputs[TermRows];
  for (int row = 0; row < term.rows; row++) inputs[row] = context_.workspace.buffer(input)[term.firstRow + row];
  const HalfMatrix& down = term.change->down;
  const int ranks = std::min(TileOutputs, term.change->rank() - firstRank);
  alignas(CacheLine) Tile sums;
  halfKernels(context_).multiply(down.panel(firstRank), ceilDiv(ranks, Lanes), down.columns(), inputs, term.rows, sums);
  for (int row = 0; row < term.rows; row++) {
    for (int rank = 0; rank < ranks; rank++)
      reduced(term, row)[firstRank + rank] = term.change->scale * sums[row][rank];
  }
}

float* LowRankTerms::reduced(const Term& term, int row) const {
  return context_.workspace.reduced.as<float>() + term.offset + size_t(row) * term.change->rank();
}

static_assert(TileRows % TermRows == 0, "a term must lie within one tile");

}  // namespace tokenstep::cpu
