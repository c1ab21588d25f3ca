#include "fusion.h"

#include <algorithm>

namespace tokenstep::cuda {
namespace {

// Every block of a product reads the norm's input, so nothing in the launch may write it.
bool absorb(const Plan& plan, const Matmul& op, const Operation& before, Fused& fused) {
  const auto* norm = std::get_if<Norm>(&before);
  if (!norm || fused.inputNorm || norm->output != op.input || norm->input == op.input) return false;
  if (norm->size != plan.bufferWidths[op.input] || norm->add || op.slabs > 1) return false;
  if (std::ranges::count(op.products, norm->input, &Product::output)) return false;
  fused.inputNorm = norm;
  return true;
}

bool absorb(const Plan&, const Attention& op, const Operation& before, Fused& fused) {
  if (op.query == op.key || op.query == op.value || (op.key && op.key == op.value)) return false;
  const auto stepsOf = [&](BufferId buffer, int headSize) -> HeadSteps* {
    HeadSteps* steps = buffer == op.query ? &fused.query : buffer == op.key ? &fused.key : nullptr;
    return steps && !steps->norm && headSize == op.headSize ? steps : nullptr;
  };
  if (const auto* rope = std::get_if<Rope>(&before)) {
    HeadSteps* steps = stepsOf(rope->buffer, rope->headSize);
    return steps && !steps->rope && (steps->rope = rope);
  }
  const auto* norm = std::get_if<Norm>(&before);
  HeadSteps* steps = norm && norm->input == norm->output && !norm->add ? stepsOf(norm->input, norm->size) : nullptr;
  return steps && (steps->norm = norm);
}

bool absorb(const Plan&, const auto&, const Operation&, Fused&) { return false; }

}  // namespace

std::vector<Fused> fuse(const Plan& plan, const Entry& entry, std::span<const size_t> cuts) {
  std::vector<Fused> result;
  const Matmul* nextMatmul = nullptr;
  for (size_t end = entry.operations.size(); end > 0;) {
    Fused& fused = result.emplace_back(Fused{--end, nullptr, {}, {}, nextMatmul});
    if (const auto* matmul = std::get_if<Matmul>(&entry.operations[fused.index])) nextMatmul = matmul;
    const auto absorbs = [&](const auto& op) { return absorb(plan, op, entry.operations[end - 1], fused); };
    while (end > 0 && !std::ranges::binary_search(cuts, end) && std::visit(absorbs, entry.operations[fused.index]))
      end--;
  }
  std::ranges::reverse(result);
  return result;
}

}  // namespace tokenstep::cuda
