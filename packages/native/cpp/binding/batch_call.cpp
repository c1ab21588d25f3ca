#include "binding/batch_call.h"

namespace tokenstep {

BatchCall::BatchCall(const Plan& plan, const Field& entry, const Field& chunks) {
  const auto found = plan.entries.find(entry.text());
  entry.check(found != plan.entries.end());
  batch.entry = &found->second;
  batch.chunks = chunks.list([&](const Field& chunk) { return readChunk(plan, chunk); });
  size_t rows = 0;
  for (const Chunk& chunk : batch.chunks) rows += chunk.tokens.size();
  chunks.check(rows <= BatchRows);
}

Chunk BatchCall::readChunk(const Plan& plan, const Field& source) {
  Chunk chunk;
  chunk.tokens = source["tokens"].indices(plan.tokenLimit);
  source.check(!chunk.tokens.empty() && chunk.tokens.size() <= BatchRows);
  const int rows = int(chunk.tokens.size()), width = plan.bufferWidths[batch.entry->output];
  chunk.position = source["position"].integer(0, plan.positionLimit - rows);
  chunk.pages = source["pages"].indices(INT32_MAX);
  if (source["copyFrom"].isSet()) chunk.copyFrom = source["copyFrom"].integer(0, INT32_MAX);
  chunk.outputs = source["outputs"].list([&](const Field& output) { return readOutput(width, output); });
  source.check(chunk.pages.size() == size_t(chunk.position + rows - 1) / PageTokens + 1);
  source.check(chunk.outputs.size() <= chunk.tokens.size());
  return chunk;
}

RowOutput BatchCall::readOutput(int width, const Field& source) {
  RowOutput output;
  if (const Field logits = source["logits"]; logits.isSet()) {
    Napi::Float32Array array = logits.floats(width);
    output.logits = array.Data();
    arrays_.push_back(Napi::Persistent(array));
  }
  if (const Field scan = source["scan"]; scan.isSet()) {
    output.topK = scan["topK"].integer(1, width);
    output.sums = scan["sums"].flag();
  }
  return output;
}

Napi::Value BatchCall::scans(Napi::Env env) const {
  auto scans = Napi::Array::New(env);
  for (const Chunk& chunk : batch.chunks) {
    for (const RowOutput& output : chunk.outputs) {
      if (!output.topK) continue;
      auto scan = Napi::Float64Array::New(env, 2 + 2 * output.scan.topK.size());
      double* next = scan.Data();
      *next++ = output.scan.mass;
      *next++ = output.scan.moment;
      for (const Candidate& candidate : output.scan.topK) {
        *next++ = candidate.token;
        *next++ = candidate.logit;
      }
      scans.Set(scans.Length(), scan);
    }
  }
  return scans;
}

}  // namespace tokenstep
