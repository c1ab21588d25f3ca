#include "kernels/variants.h"
#include "operations/operations.h"

namespace tokenstep::cuda {
namespace {

DeviceLowRank changeOf(const Variant* variant, std::optional<WeightId> weight) {
  const LowRank* change = variant ? variant->lowRank(weight) : nullptr;
  return change ? DeviceLowRank{change->halves.at<Half>(), change->rank, change->scale} : DeviceLowRank{};
}

}  // namespace

bool isAdapted(const Context& context, const Product& product) {
  return std::ranges::any_of(context.variants, [&](const Variant* variant) {
    return changeOf(variant, product.weight).halves || changeOf(variant, product.gate).halves;
  });
}

Buffer plainSums(const Context& context, const Product& product, bool ofGate) {
  Buffer sums = context.buffer(product.output);
  sums.values = context.workspace.plainSums.at<float>() + (ofGate ? size_t(sums.stride) * context.plan.batchRows : 0);
  return sums;
}

void finishAdapted(const Context& context, const Matmul& op, const Product& product) {
  LowRankArguments arguments{
      context.deviceRows(),
      0,
      {},
      context.buffer(op.input),
      {plainSums(context, product, false), product.gate ? plainSums(context, product, true) : Buffer{}},
      context.buffer(product.output),
      context.weights.vector(product.bias),
      product.activation,
      product.add};
  const dim3 blocks(ceilDiv(arguments.output.width, OutputsPerBlock), context.rows);
  for (; arguments.firstSlot < int(context.variants.size()); arguments.firstSlot += VariantsPerLaunch) {
    for (int slot = 0; slot < VariantsPerLaunch && arguments.firstSlot + slot < int(context.variants.size()); slot++) {
      const Variant* variant = context.variants[arguments.firstSlot + slot];
      arguments.changes[0][slot] = changeOf(variant, product.weight);
      arguments.changes[1][slot] = changeOf(variant, product.gate);
    }
    context.stream.launch(addLowRank, {blocks, VariantThreads, sizeof(LowRankScratch)}, arguments);
  }
}

void steer(const Context& context, size_t after) {
  std::map<std::pair<BufferId, int>, SteerArguments> launches;  // by the buffer and the first slot
  for (int slot = 0; slot < int(context.variants.size()); slot++) {
    const auto* steering = context.variants[slot] ? context.variants[slot]->steering(after) : nullptr;
    if (!steering) continue;
    const int firstSlot = slot / VariantsPerLaunch * VariantsPerLaunch;
    const SteerArguments empty{context.deviceRows(), firstSlot, {}, context.buffer(steering->first)};
    SteerArguments& arguments = launches.try_emplace({steering->first, firstSlot}, empty).first->second;
    arguments.vectors[slot - firstSlot] = steering->second.at<float>();
  }
  for (const auto& [key, arguments] : launches) {
    const dim3 blocks(ceilDiv(arguments.buffer.width, VariantThreads), context.rows);
    context.stream.launch(addSteering, {blocks, VariantThreads}, arguments);
  }
}

}  // namespace tokenstep::cuda
