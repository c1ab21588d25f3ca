#include "transfers.h"

#include <bit>
#include <cstring>
#include <set>

#include "recipe/order.h"
#include "workspace.h"

namespace tokenstep::cuda {
namespace {

// Room for 64 sequences of 64k tokens, or a batch with the best 500 of every row. More is allocated when it is needed.
constexpr size_t InitialBytes = 1 << 20;
constexpr int StagedLogitRows = 32;

size_t widestOutput(const Plan& plan) {
  int widest = 0;
  for (const auto& [name, entry] : plan.entries) widest = std::max(widest, plan.bufferWidths[entry.output]);
  return widest;
}

std::vector<int> variantsOf(const Batch& batch) {
  std::set<int> ids;
  for (const Chunk& chunk : batch.chunks) {
    if (chunk.variant) ids.insert(*chunk.variant);
  }
  return {ids.begin(), ids.end()};
}

// Every group's list ends with the same page.
size_t pageTableBytes(const Chunk& chunk) {
  return chunk.pages.empty() ? 0 : chunk.pages[0].end() * chunk.pages.size() * sizeof(Half*);
}

}  // namespace

Transfers::Transfers(const Plan& plan, Stream& stream)
    : plan_(plan),
      stream_(stream),
      batch_(InitialBytes),
      results_(InitialBytes),
      logits_(StagedLogitRows * widestOutput(plan) * sizeof(float)),
      sending_(makeEvent()),
      sent_(makeEvent()),
      receiving_(makeEvent()),
      received_(makeEvent()) {}

BatchShape Transfers::send(Batch& batch, std::span<SlotPool> pages, SlotPool& states) {
  const int steps = batch.steps;
  order_.assign(batch);
  int topK = 0, lastPosition = 0;
  bool sums = false;
  for (const BatchRow& row : order_.rows) {
    lastPosition = std::max(lastPosition, row.position + steps - 1);
    if (row.output) topK = std::max(topK, row.output->topK), sums |= row.output->sums;
  }
  rowResultBytes_ = topK ? sizeof(ScanSums) + topK * sizeof(Candidate) : 0;
  scanBytes_ = rowResultBytes_ * order_.outputRows * steps;
  resultBytes_ = scanBytes_ + (steps > 1 ? sizeof(int32_t) * order_.outputRows * steps : 0);
  results_.reserve(resultBytes_);

  const int chunks = batch.hasStates() ? int(batch.chunks.size()) : 0;
  size_t next = sizeof(BatchHeader) + order_.rows.size() * sizeof(Row), bytes = next + chunks * sizeof(DeviceChunk);
  for (const Chunk& chunk : batch.chunks) bytes += pageTableBytes(chunk);
  if (steps > 1) bytes += batch.chunks.size() * sizeof(Draw) + std::span(batch.stopTokens).size_bytes();
  batch_.reserve(bytes);
  for (int index = 0; index < chunks; index++, next += sizeof(DeviceChunk))
    *batch_.host.at<DeviceChunk>(next) = placeChunk(batch, index, states);
  std::vector<Half* const*> chunkPages;
  for (const Chunk& chunk : batch.chunks) {
    chunkPages.push_back(batch_.device.at<Half*>(next));
    next = writePageTable(chunk, pages, next);
  }
  *batch_.host.at<BatchHeader>() = steps > 1 ? writeRepeat(batch, next) : BatchHeader{};
  const std::vector<int> variants = variantsOf(batch);
  writeRows(batch, chunkPages, variants);

  // Steps that are not taken, and rows that list fewer tokens than others or none, leave gaps in what is copied back.
  const auto isShort = [&](const BatchRow& row) { return row.output && row.output->topK < topK; };
  if (steps > 1 || std::ranges::any_of(order_.rows, isShort)) stream_.fill(results_.device.at(), 0, resultBytes_);
  stream_.record(sending_);
  stream_.copy(batch_.device.at(), batch_.host.at(), bytes, cudaMemcpyHostToDevice);
  stream_.record(sent_);
  batch.work.toDevice.bytes += double(bytes);
  const int spans = plan_.hasAttention() ? int(std::bit_ceil(unsigned(lastPosition / SpanTokens + 1))) : 0;
  return {batch.entry,
          batch_.device.at<BatchHeader>(),
          int(order_.rows.size()),
          order_.outputRows,
          chunks,
          spans,
          topK > 0,
          sums,
          steps > 1,
          variants};
}

// Writes the draws and the stop tokens.
BatchHeader Transfers::writeRepeat(const Batch& batch, size_t offset) {
  Draw* next = batch_.host.at<Draw>(offset);
  for (const Chunk& chunk : batch.chunks) {
    *next = chunk.draw.value_or(Draw{});
    next->topK = std::min(next->topK, chunk.outputs[0].topK);
    next++;
  }
  const size_t stopTokens = offset + batch.chunks.size() * sizeof(Draw);
  std::ranges::copy(batch.stopTokens, batch_.host.at<int32_t>(stopTokens));
  return {scanBytes_ / batch.steps,
          batch_.device.at<Draw>(offset),
          results_.device.at<int32_t>(scanBytes_),
          batch_.device.at<int32_t>(stopTokens),
          int(batch.stopTokens.size()),
          0};
}

// Writes [page][group], with null for the pages that have left a window. Returns the offset after it.
size_t Transfers::writePageTable(const Chunk& chunk, std::span<SlotPool> pages, size_t offset) {
  std::byte** table = batch_.host.at<std::byte*>(offset);
  const size_t groups = chunk.pages.size();
  for (size_t group = 0; group < groups; group++) {
    const PageList& list = chunk.pages[group];
    for (int index = 0; index < list.firstPage; index++) table[index * groups + group] = nullptr;
    for (int index = list.firstPage; index < list.end(); index++) {
      const bool isFilled = list.isFilled(index, chunk.position);
      table[index * groups + group] = isFilled ? pages[group].find(list.at(index)) : pages[group].get(list.at(index));
    }
  }
  return offset + pageTableBytes(chunk);
}

DeviceChunk Transfers::placeChunk(const Batch& batch, int index, SlotPool& states) const {
  const ChunkState& state = *batch.chunks[index].state;
  const std::span<const int> places = order_.placesOf(index);
  const int rows = int(places.size()), plainRows = rows - int(batch.chunks[index].outputs.size());
  const auto* from = state.from ? reinterpret_cast<const float*>(states.find(*state.from)) : nullptr;
  const auto written = [&](int32_t number) { return reinterpret_cast<float*>(states.get(number)); };
  return {from,         written(state.to), state.spare ? written(*state.spare) : nullptr,
          state.replay, state.journal,     rows,
          plainRows,    places[0],         places[std::min(plainRows, rows - 1)]};
}

void Transfers::writeRows(const Batch& batch, const std::vector<Half* const*>& chunkPages,
                          const std::vector<int>& variants) {
  const std::vector<BatchRow>& from = order_.rows;
  Row* rows = batch_.host.at<Row>(sizeof(BatchHeader));
  for (int first = 0, end = 0; first < int(from.size()); first = end) {
    const auto isInRun = [&](const BatchRow& row) {
      return row.chunk == from[first].chunk && !row.output == !from[first].output;
    };
    while (end < int(from.size()) && isInRun(from[end])) end++;
    const std::optional<int> variant = batch.chunks[from[first].chunk].variant;
    const int slot = variant ? 1 + int(std::ranges::lower_bound(variants, *variant) - variants.begin()) : 0;
    for (int index = first; index < end; index++) {
      const BatchRow& row = from[index];
      ScanSums* result = row.output ? results_.device.at<ScanSums>(index * rowResultBytes_) : nullptr;
      rows[index] = {chunkPages[row.chunk],
                     result,
                     row.token,
                     row.position,
                     int16_t(index - first),
                     int16_t(end - index),
                     row.output ? row.output->topK : 0,
                     slot,
                     row.rowsAfter};
    }
  }
}

void Transfers::receive(Batch& batch, Buffer logits) {
  Work& work = batch.work;
  const size_t rowBytes = logits.width * sizeof(float);
  const auto copy = [&](void* to, const void* from, size_t bytes) {
    stream_.copy(to, from, bytes, cudaMemcpyDeviceToHost);
    work.fromDevice.bytes += double(bytes);
  };
  int row = 0;
  do {
    stream_.record(receiving_);
    if (row == 0 && resultBytes_ > 0) copy(results_.host.at(), results_.device.at(), resultBytes_);
    std::vector<float*> targets;
    for (; row < order_.outputRows && targets.size() < StagedLogitRows; row++) {
      if (!order_.rows[row].output->logits) continue;
      copy(logits_.at(targets.size() * rowBytes), logits[row], rowBytes);
      targets.push_back(order_.rows[row].output->logits);
    }
    stream_.record(received_);
    sleepUntil(received_);
    work.hostSyncs++;
    work.fromDevice.ms += millisecondsBetween(receiving_, received_);
    for (size_t index = 0; index < targets.size(); index++)
      std::memcpy(targets[index], logits_.at(index * rowBytes), rowBytes);
  } while (row < order_.outputRows);
  work.toDevice.ms += millisecondsBetween(sending_, sent_);
}

void Transfers::readScans(int step) {
  for (int row = 0; row < order_.outputRows; row++) {
    RowOutput& output = *order_.rows[row].output;
    if (!output.topK) continue;
    const auto* sums = results_.host.at<ScanSums>((size_t(step) * order_.outputRows + row) * rowResultBytes_);
    const auto* best = reinterpret_cast<const Candidate*>(sums + 1);
    output.scan = {{best, best + output.topK}, output.sums ? sums->mass : 0, output.sums ? sums->moment : 0, {}};
    if (resultBytes_ > scanBytes_)
      output.scan.drawn = results_.host.at<int32_t>(scanBytes_)[step * order_.outputRows + row];
  }
}

}  // namespace tokenstep::cuda
