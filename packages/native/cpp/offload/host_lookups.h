// The operations that the host computes for every backend, from the tokens alone: an n-gram, a phrase, and an embed
// whose table is on disk.
#pragma once

#include <map>
#include <span>

#include "offload/readers.h"
#include "rows.h"
#include "system/memory.h"

namespace tokenstep {

// Some rows of a batch, and where the values of each go.
struct LookupRows {
  Batch& batch;
  std::span<const BatchRow> rows;
  float* const* outputs;
};

class HostLookups {
 public:
  HostLookups(const Plan& plan, Readers& readers);

  // The memory of a table that is not on disk, for its rows as a file has them. Null for any other weight.
  uint8_t* table(WeightId id) const;

  // This gives the plain rows, and leaves the scale and the adding to the caller.
  void fill(const Embed& op, const LookupRows& rows) const;
  void fill(const Ngram& op, const LookupRows& rows) const;
  void fill(const Phrase& op, const LookupRows& rows) const;

 private:
  struct Lookup {
    WeightId table;
    int row;
    float* values;
  };

  void lookUp(std::span<const Lookup> lookups, WeightReads& counts) const;

  const Plan& plan_;
  Readers& readers_;
  std::map<WeightId, Memory> tables_;
};

}  // namespace tokenstep
