#include "offload/host_lookups.h"

#include "system/stopwatch.h"
#include "weight_reader.h"

namespace tokenstep {
namespace {

// The token `back` positions before a row's, or none before position 0.
std::optional<int32_t> tokenBefore(const Batch& batch, const BatchRow& row, int back) {
  const Chunk& chunk = batch.chunks[row.chunk];
  const int index = row.position - chunk.position - back, earlier = int(chunk.earlierTokens.size());
  if (index < -earlier) return {};
  return index < 0 ? chunk.earlierTokens[earlier + index] : chunk.tokens[index];
}

}  // namespace

HostLookups::HostLookups(const Plan& plan, Readers& readers) : plan_(plan), readers_(readers) {
  for (WeightId id = 0; id < int(plan.weights.size()); id++) {
    const Weight& weight = plan.weights[id];
    if (weight.isTable && !weight.isOnDisk) tables_.emplace(id, weight.rows * weight.loaded->rowBytes(weight.columns));
  }
}

uint8_t* HostLookups::table(WeightId id) const {
  const auto found = tables_.find(id);
  return found == tables_.end() ? nullptr : found->second.as<uint8_t>();
}

void HostLookups::fill(const Embed& op, const LookupRows& rows) const {
  std::vector<Lookup> lookups;
  for (const BatchRow& row : rows.rows)
    lookups.push_back(
        {op.table, op.by == Embed::By::Position ? row.position : row.token, rows.outputs[lookups.size()]});
  lookUp(lookups, rows.batch.work.weightReads);
}

void HostLookups::fill(const Ngram& op, const LookupRows& rows) const {
  const int lengths = int(op.multipliers.size()) - 1, headsPerLength = int(op.sizes.size()) / lengths;
  const size_t columns = plan_.weights[op.tables[0]].columns;
  std::vector<Lookup> lookups;
  for (size_t index = 0; index < rows.rows.size(); index++) {
    const BatchRow& row = rows.rows[index];
    uint64_t hash = uint64_t(row.token) * op.multipliers[0];
    bool isPastBoundary = false;
    for (int back = 1, head = 0; back <= lengths; back++) {
      const int32_t token = isPastBoundary ? op.boundary : tokenBefore(rows.batch, row, back).value_or(op.boundary);
      isPastBoundary = token == op.boundary;
      hash ^= uint64_t(token) * op.multipliers[back];
      for (; head < back * headsPerLength; head++) {
        int64_t tableRow = op.offsets[head] + int64_t(hash % uint64_t(op.sizes[head]));
        const WeightId* piece = op.tables.data();
        for (; tableRow >= plan_.weights[*piece].rows; piece++) tableRow -= plan_.weights[*piece].rows;
        lookups.push_back({*piece, int(tableRow), rows.outputs[index] + head * columns});
      }
    }
  }
  lookUp(lookups, rows.batch.work.weightReads);
}

void HostLookups::fill(const Phrase& op, const LookupRows& rows) const {
  const int length = int(op.tokens.size());
  for (size_t index = 0; index < rows.rows.size(); index++) {
    int matched = 0;
    while (matched < length && tokenBefore(rows.batch, rows.rows[index], matched) == op.tokens[length - 1 - matched])
      matched++;
    rows.outputs[index][0] = matched == length;
  }
}

void HostLookups::lookUp(std::span<const Lookup> lookups, WeightReads& counts) const {
  std::vector<Lookup> onDisk;
  for (const Lookup& lookup : lookups) {
    const Weight& weight = plan_.weights[lookup.table];
    if (const uint8_t* bytes = table(lookup.table)) {
      weight.loaded->decode(bytes + lookup.row * weight.loaded->rowBytes(weight.columns), weight.columns,
                            lookup.values);
    } else {
      onDisk.push_back(lookup);
      counts.bytes += double(weight.stored->rowBytes(weight.columns));
    }
  }
  if (onDisk.empty()) return;
  const Stopwatch stopwatch(counts.waitMs);
  readers_.forEach(int(onDisk.size()), [&](int index) {
    const Weight& weight = plan_.weights[onDisk[index].table];
    std::vector<uint8_t> converted;
    weight.loaded->decode(viewRows(weight, onDisk[index].row, 1, converted), weight.columns, onDisk[index].values);
  });
}

}  // namespace tokenstep
