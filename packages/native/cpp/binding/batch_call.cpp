#include "binding/batch_call.h"

#include <algorithm>

#include "system/memory.h"

namespace tokenstep {
namespace {

ChunkState readState(const Field& source, int rows) {
  ChunkState state;
  if (source["from"].isSet()) state.from = source["from"].integer(0, INT32_MAX);
  state.replay = source["replay"].integer(0, state.from ? JournalRows : 0);
  state.to = source["to"].integer(0, INT32_MAX);
  state.journal = source["journal"].flag();
  source.check(!state.journal || rows <= JournalRows);
  return state;
}

// Whether each page and state that a chunk writes is written once and read by no other, as the kernels assume.
bool writesApart(const Plan& plan, const std::vector<Chunk>& chunks) {
  std::vector<int32_t> pages, states;
  const auto firstWritten = [](const Chunk& chunk) { return chunk.pages.begin() + chunk.position / PageTokens; };
  for (const Chunk& chunk : chunks) {
    if (!plan.caches.empty()) pages.insert(pages.end(), firstWritten(chunk), chunk.pages.end());
    if (plan.stateFloats) states.push_back(chunk.state.to);
  }
  for (std::vector<int32_t>* written : {&pages, &states}) {
    std::ranges::sort(*written);
    if (std::ranges::adjacent_find(*written) != written->end()) return false;
  }
  const auto isWritten = [&](int32_t page) { return std::ranges::binary_search(pages, page); };
  return std::ranges::none_of(chunks, [&](const Chunk& chunk) {
    if (chunk.state.from && std::ranges::binary_search(states, *chunk.state.from)) return true;
    if (chunk.copyFrom && isWritten(*chunk.copyFrom)) return true;
    return !plan.caches.empty() && std::any_of(chunk.pages.begin(), firstWritten(chunk), isWritten);
  });
}

}  // namespace

BatchCall::BatchCall(const Plan& plan, const Field& entry, const Field& chunks, int steps) : steps_(steps) {
  const auto found = plan.entries.find(entry.text());
  entry.check(found != plan.entries.end());
  batch_.entry = &found->second;
  batch_.chunks = chunks.list([&](const Field& chunk) { return readChunk(plan, chunk); }, BatchRows);
  size_t rows = 0;
  for (const Chunk& chunk : batch_.chunks) rows += chunk.tokens.size();
  chunks.check(rows <= BatchRows && writesApart(plan, batch_.chunks));
  checkArrays(plan.bufferWidths[batch_.entry->output]);
}

BatchCall::BatchCall(const Plan& plan, const Field& entry, const Field& chunks, const Field& steps,
                     const Field& stopTokens)
    : BatchCall(plan, entry, chunks, steps.integer(1, BatchRows)) {
  stopTokens_ = stopTokens.indices(INT32_MAX);
  entry.check(plan.bufferWidths[batch_.entry->output] <= plan.tokenLimit && !plan.stateFloats);
  for (const Chunk& chunk : batch_.chunks)
    chunks.check(chunk.tokens.size() == 1 && chunk.outputs.size() == 1 && chunk.outputs[0].topK > 0);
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
  chunk.position = source["position"].integer(0, plan.positionLimit - (rows + steps_ - 1));
  if (!plan.caches.empty()) {
    chunk.pages = source["pages"].indices(INT32_MAX);
    if (source["copyFrom"].isSet()) chunk.copyFrom = source["copyFrom"].integer(0, INT32_MAX);
    const size_t pages = ceilDiv(chunk.position + rows + steps_ - 1, PageTokens);
    source.check(chunk.pages.size() >= pages);
    chunk.pages.resize(pages);
  }
  if (plan.stateFloats) chunk.state = readState(source["state"], rows);
  chunk.outputs = source["outputs"].list([&](const Field& output) { return readOutput(width, output); }, rows);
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

// After the last getter has run, since one may have detached or shrunk an array that was read before it.
void BatchCall::checkArrays(int width) const {
  std::vector<uintptr_t> starts;
  for (const auto& array : arrays_) starts.push_back(uintptr_t(Field(array.Value(), "logits").floats(width).Data()));
  std::ranges::sort(starts);
  const auto overlap = [&](uintptr_t first, uintptr_t next) { return next - first < width * sizeof(float); };
  if (std::ranges::adjacent_find(starts, overlap) != starts.end())
    throw Error("INVALID_ARGUMENT", "The backend was given the same memory for the logits of two rows.");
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
