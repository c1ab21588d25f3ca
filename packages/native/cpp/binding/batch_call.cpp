#include "binding/batch_call.h"

#include <algorithm>

namespace tokenstep {
namespace {

ChunkState readState(const Field& source, int rows) {
  ChunkState state;
  if (source["from"].isSet()) state.from = source["from"].integer(0, INT32_MAX);
  state.replay = source["replay"].integer(0, state.from ? JournalRows : 0);
  state.to = source["to"].integer(0, INT32_MAX);
  state.journal = source["journal"].flag();
  source.check(state.from != state.to && (!state.journal || rows <= JournalRows));
  return state;
}

}  // namespace

BatchCall::BatchCall(const Plan& plan, const Field& entry, const Field& chunks) {
  const auto found = plan.entries.find(entry.text());
  entry.check(found != plan.entries.end());
  batch_.entry = &found->second;
  batch_.chunks = chunks.list([&](const Field& chunk) { return readChunk(plan, chunk); });
  size_t rows = 0;
  for (const Chunk& chunk : batch_.chunks) rows += chunk.tokens.size();
  chunks.check(rows <= BatchRows);
}

BatchCall::BatchCall(const Plan& plan, const Field& entry, const Field& chunks, const Field& steps,
                     const Field& stopTokens)
    : BatchCall(plan, entry, chunks) {
  steps_ = steps.integer(1, BatchRows);
  stopTokens_ = stopTokens.indices(INT32_MAX);
  entry.check(plan.bufferWidths[batch_.entry->output] <= plan.tokenLimit && !plan.stateFloats);
  for (const Chunk& chunk : batch_.chunks) {
    chunks.check(chunk.tokens.size() == 1 && chunk.outputs.size() == 1 && chunk.outputs[0].topK > 0);
    const int64_t end = int64_t(chunk.position) + steps_;
    chunks.check(end <= plan.positionLimit && (plan.caches.empty() || size_t(end) <= chunk.pages.size() * PageTokens));
  }
}

void BatchCall::timeOperations() { batch_.work.operationMs.resize(batch_.entry->operations.size() + 1); }

void BatchCall::run(Program& program) {
  if (steps_ > 1) {
    scans_ = program.runGreedy(batch_, steps_, stopTokens_);
  } else {
    program.run(batch_);
    takeScans(batch_, scans_);
  }
}

Chunk BatchCall::readChunk(const Plan& plan, const Field& source) {
  Chunk chunk;
  chunk.tokens = source["tokens"].indices(plan.tokenLimit);
  source.check(!chunk.tokens.empty() && chunk.tokens.size() <= (batch_.entry->isSingleRow ? 1 : BatchRows));
  const int rows = int(chunk.tokens.size()), width = plan.bufferWidths[batch_.entry->output];
  chunk.position = source["position"].integer(0, plan.positionLimit - rows);
  if (!plan.caches.empty()) {
    chunk.pages = source["pages"].indices(INT32_MAX);
    if (source["copyFrom"].isSet()) chunk.copyFrom = source["copyFrom"].integer(0, INT32_MAX);
    source.check(size_t(chunk.position + rows) <= chunk.pages.size() * PageTokens);
  }
  if (plan.stateFloats) chunk.state = readState(source["state"], rows);
  chunk.outputs = source["outputs"].list([&](const Field& output) { return readOutput(width, output); });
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

Napi::Value BatchCall::result(Napi::Env env) const {
  auto scans = Napi::Array::New(env);
  for (const RowScan& scan : scans_) {
    auto values = Napi::Float64Array::New(env, 2 + 2 * scan.topK.size());
    double* next = values.Data();
    *next++ = scan.mass;
    *next++ = scan.moment;
    for (const Candidate& candidate : scan.topK) {
      *next++ = candidate.token;
      *next++ = candidate.logit;
    }
    scans.Set(scans.Length(), values);
  }
  const Work& done = batch_.work;
  const double counts[] = {double(done.hostSyncs), done.toDevice.bytes, done.toDevice.ms, done.fromDevice.bytes,
                           done.fromDevice.ms};
  auto work = Napi::Float64Array::New(env, std::size(counts) + done.operationMs.size());
  std::ranges::copy(done.operationMs, std::ranges::copy(counts, work.Data()).out);
  auto result = Napi::Object::New(env);
  result["scans"] = scans;
  result["work"] = work;
  return result;
}

}  // namespace tokenstep
