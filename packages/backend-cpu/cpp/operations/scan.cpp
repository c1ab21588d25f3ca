#include <cmath>

#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

// NaN first, then the higher logit, then the lower token.
bool ranksBefore(Candidate a, Candidate b) {
  if (std::isnan(a.logit) != std::isnan(b.logit)) return std::isnan(a.logit);
  return a.logit > b.logit || (!(a.logit < b.logit) && a.token < b.token);
}

std::vector<Candidate> bestTokens(const Kernels& kernels, const float* logits, int width, int count) {
  std::vector<Candidate> best;  // a heap with the worst on top
  for (int token = 0; token < count; token++) best.push_back({token, logits[token]});
  std::ranges::make_heap(best, ranksBefore);
  for (int token = count; !std::isnan(best[0].logit); token++) {
    token = kernels.findAbove(logits, token, width, best[0].logit);
    if (token == width) break;
    std::ranges::pop_heap(best, ranksBefore);
    best.back() = {token, logits[token]};
    std::ranges::push_heap(best, ranksBefore);
  }
  std::ranges::sort_heap(best, ranksBefore);
  return best;
}

}  // namespace

void scanRows(const Context& context, BufferId logits) {
  context.pool.forEach(context.rows(), [&](int row) {
    RowOutput& output = *context.workspace.rows[row].output;
    const float* values = context.workspace.buffer(logits)[row];
    if (!output.topK) return;
    output.scan.topK = bestTokens(context.kernels, values, context.width(logits), output.topK);
    if (output.sums) context.kernels.sumMass(values, context.width(logits), output.scan);
  });
}

}  // namespace tokenstep::cpu
