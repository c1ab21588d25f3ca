#include "binding/batch_call.h"

#include <algorithm>
#include <cfloat>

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
  if (source["spare"].isSet()) state.spare = source["spare"].integer(0, INT32_MAX);
  return state;
}

// `position` is that of the last token of its history.
Draw readDraw(const Field& source, int position) {
  const auto fraction = [&](const char* name) { return float(source[name].number(0, 1)); };
  const auto whole = [&](const char* name) { return uint64_t(source[name].number(0, 0x1p53)); };
  Draw draw{float(source["temperature"].number(0, DBL_MAX)),
            fraction("topP"),
            fraction("minP"),
            int(std::min<uint64_t>(whole("topK"), INT32_MAX)),
            whole("seed"),
            whole("completion"),
            {}};
  const std::vector<int32_t> history = source["history"].indices(INT32_MAX);
  source.check(history.size() == size_t(std::min(Draw::HistoryTokens, position + 1)));
  for (size_t back = 0; back < history.size(); back++)
    draw.history[(position - back) % Draw::HistoryTokens] = history[history.size() - 1 - back];
  return draw;
}

// The pages must reach from the first position that the chunk's first row sees to the last that it writes.
PageList readPages(const Field& source, const PageGroup& group, int position, int rows) {
  PageList list;
  const int firstInSight = std::max(0, position + 1 - group.window);
  if (source["firstPage"].isSet()) list.firstPage = source["firstPage"].integer(0, firstInSight / PageTokens);
  list.pages = source["pages"].indices(INT32_MAX);
  if (source["copyFrom"].isSet()) list.copyFrom = source["copyFrom"].integer(0, INT32_MAX);
  const size_t count = ceilDiv(position + rows, PageTokens) - list.firstPage;
  source.check(list.pages.size() >= count);
  list.pages.resize(count);
  return list;
}

Snapshot readSnapshot(const Field& source, const Plan& plan, const Entry& entry, const Chunk& chunk) {
  const BufferId buffer = source["buffer"].keyOf(plan.bufferIds);
  const size_t after = source["after"].integer(0, int(entry.operations.size()));
  // Only the rows with an output run the last operations.
  const size_t mostRows = after > entry.outputStart ? chunk.outputs.size() : chunk.tokens.size();
  const int rows = source["rows"].integer(1, int(mostRows));
  source.check(buffer != entry.output);
  return {buffer, after, rows, std::vector<float>(size_t(rows) * plan.bufferWidths[buffer])};
}

// The numbers of pages, or of states, that a batch uses.
struct Uses {
  std::vector<int32_t> written, read;

  // Whether each one that is written is written once and never read, as the kernels assume.
  bool areApart() {
    std::ranges::sort(written);
    const auto isWritten = [&](int32_t number) { return std::ranges::binary_search(written, number); };
    return std::ranges::adjacent_find(written) == written.end() && std::ranges::none_of(read, isWritten);
  }
};

bool writesApart(const Plan& plan, const std::vector<Chunk>& chunks) {
  std::vector<Uses> groups(plan.pageGroups.size());
  Uses states;
  for (const Chunk& chunk : chunks) {
    for (size_t group = 0; group < chunk.pages.size(); group++) {
      const PageList& list = chunk.pages[group];
      const auto firstWritten = list.pages.begin() + (chunk.position / PageTokens - list.firstPage);
      Uses& uses = groups[group];
      uses.read.insert(uses.read.end(), list.pages.begin(), firstWritten);
      uses.written.insert(uses.written.end(), firstWritten, list.pages.end());
      if (list.copyFrom) uses.read.push_back(*list.copyFrom);
    }
    if (!chunk.state) continue;
    states.written.push_back(chunk.state->to);
    if (chunk.state->spare) states.written.push_back(*chunk.state->spare);
    if (chunk.state->from) states.read.push_back(*chunk.state->from);
  }
  return states.areApart() && std::ranges::all_of(groups, &Uses::areApart);
}

}  // namespace

BatchCall::BatchCall(const Plan& plan, const Field& request) {
  batch_.entry = &request["entry"].keyOf(plan.entries);
  if (const Field repeat = request["repeat"]; repeat.isSet()) {
    batch_.steps = repeat["steps"].integer(1, BatchRows);
    batch_.stopTokens = repeat["stopTokens"].indices(INT32_MAX);
  }
  if (request["timesOperations"].flag()) batch_.work.operationMs.resize(batch_.entry->operations.size() + 1);

  const Field chunks = request["chunks"];
  size_t rows = 0;
  batch_.chunks = chunks.list([&](const Field& source) {
    Chunk chunk = readChunk(plan, source);
    chunks.check((rows += chunk.tokens.size()) <= size_t(plan.batchRows));
    return chunk;
  });
  chunks.check(writesApart(plan, batch_.chunks));
  if (batch_.steps > 1) checkRepeatable(plan, chunks);
  checkArrays(plan.bufferWidths[batch_.entry->output]);
}

Chunk BatchCall::readChunk(const Plan& plan, const Field& source) {
  const Entry& entry = *batch_.entry;
  Chunk chunk;
  chunk.tokens = source["tokens"].indices(plan.tokenLimit);
  source.check(!chunk.tokens.empty() && chunk.tokens.size() <= size_t(std::min(entry.maxRows, plan.batchRows)));
  const int rows = int(chunk.tokens.size()), positions = rows + batch_.steps - 1;
  chunk.position = source["position"].integer(0, plan.positionLimit - positions);
  if (entry.lookBack) {
    chunk.earlierTokens = source["earlierTokens"].indices(plan.tokenLimit);
    source.check(chunk.earlierTokens.size() == size_t(std::min(entry.lookBack, chunk.position)));
  }
  if (source["variant"].isSet()) chunk.variant = source["variant"].integer(0, INT32_MAX);
  if (source["draw"].isSet()) chunk.draw = readDraw(source["draw"], chunk.position);

  for (size_t index = 0; index < entry.inputs.size(); index++) {
    const size_t length = size_t(rows) * plan.bufferWidths[entry.inputs[index]];
    const Napi::Float32Array values = source["inputs"].item(index).floats(length);
    chunk.inputs.emplace_back(values.Data(), values.Data() + length);
  }
  if (entry.usesCache()) {
    for (size_t group = 0; group < plan.pageGroups.size(); group++)
      chunk.pages.push_back(readPages(source["pages"].item(group), plan.pageGroups[group], chunk.position, positions));
    if (plan.stateFloats) chunk.state = readState(source["state"], rows);
  }

  const int width = plan.bufferWidths[entry.output];
  chunk.outputs = source["outputs"].list([&](const Field& output) { return readOutput(width, output); }, rows);
  // Rows with an output are laid out apart from the others, and the rows of a text must stay together.
  source.check(!entry.isBidirectional || chunk.outputs.empty() || int(chunk.outputs.size()) == rows);
  if (const Field snapshots = source["snapshots"]; snapshots.isSet())
    chunk.snapshots = snapshots.list([&](const Field& item) { return readSnapshot(item, plan, entry, chunk); }, 1024);
  return chunk;
}

// A repeated row needs nothing from the caller, and gives only a scan, whose arg-max must be a token.
void BatchCall::checkRepeatable(const Plan& plan, const Field& chunks) const {
  const Entry& entry = *batch_.entry;
  chunks.check(plan.bufferWidths[entry.output] <= plan.tokenLimit && entry.inputs.empty());
  chunks.check(!entry.lookBack && !plan.hasWeightsOnDisk);
  for (const Chunk& chunk : batch_.chunks) {
    const bool isScanned = chunk.outputs.size() == 1 && chunk.outputs[0].topK > 0;
    chunks.check(chunk.tokens.size() == 1 && isScanned && chunk.snapshots.empty());
    chunks.check(!chunk.state || (chunk.state->spare && !chunk.state->journal));
  }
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
  for (const RowScan& scan : batch_.scans) {
    auto values = Napi::Float64Array::New(env, 3 + 2 * scan.topK.size());
    double* next = values.Data();
    *next++ = scan.mass;
    *next++ = scan.moment;
    *next++ = scan.choice();
    for (const Candidate& candidate : scan.topK) {
      *next++ = candidate.token;
      *next++ = candidate.logit;
    }
    scans.Set(scans.Length(), values);
  }
  auto snapshots = Napi::Array::New(env);
  for (const Chunk& chunk : batch_.chunks) {
    for (const Snapshot& snapshot : chunk.snapshots) {
      auto values = Napi::Float32Array::New(env, snapshot.values.size());
      std::ranges::copy(snapshot.values, values.Data());
      snapshots.Set(snapshots.Length(), values);
    }
  }
  const Work& done = batch_.work;
  const WeightReads& reads = done.weightReads;
  const double counts[] = {double(done.hostSyncs), done.toDevice.bytes, done.toDevice.ms,
                           done.fromDevice.bytes,  done.fromDevice.ms,  reads.hits,
                           reads.misses,           reads.bytes,         reads.waitMs};
  auto work = Napi::Float64Array::New(env, std::size(counts) + done.operationMs.size());
  std::ranges::copy(done.operationMs, std::ranges::copy(counts, work.Data()).out);
  auto result = Napi::Object::New(env);
  result["scans"] = scans;
  result["snapshots"] = snapshots;
  result["work"] = work;
  return result;
}

}  // namespace tokenstep
