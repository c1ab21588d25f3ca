#include "binding/read_variant.h"

namespace tokenstep {
namespace {

std::vector<float> copyFloats(const Field& source, size_t length) {
  const Napi::Float32Array array = source.floats(length);
  return {array.Data(), array.Data() + length};
}

LowRankChange readLowRank(const Field& source, const Plan& plan) {
  const WeightId id = source["weight"].indexInto(plan.weights);
  const Weight& weight = plan.weights[id];
  source["weight"].check(!weight.isVector && weight.slabs == 1);
  const int rank = source["rank"].integer(1, MaxRank);
  return {id, rank, float(source["scale"].number(-1e38, 1e38)),
          copyFloats(source["down"], size_t(rank) * weight.columns),
          copyFloats(source["up"], size_t(weight.rows) * rank)};
}

Steering readSteering(const Field& source, const Plan& plan) {
  const Entry& main = plan.entries.at("main");
  const BufferId buffer = source["buffer"].keyOf(plan.bufferIds);
  source["buffer"].check(buffer != main.output);
  const size_t after = source["after"].integer(1, int(main.outputStart));
  return {buffer, after, copyFloats(source["vector"], plan.bufferWidths[buffer])};
}

}  // namespace

VariantChanges readChanges(const Field& source, const Plan& plan) {
  return {source["lowRanks"].list([&](const Field& item) { return readLowRank(item, plan); }, 64),
          source["steerings"].list([&](const Field& item) { return readSteering(item, plan); }, 64)};
}

}  // namespace tokenstep
