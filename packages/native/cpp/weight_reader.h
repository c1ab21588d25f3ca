#pragma once

#include <cstdint>
#include <vector>

#include "plan.h"

namespace tokenstep {

struct WeightRows {
  std::vector<uint8_t> bytes;  // row after row, in the weight's loaded format
  uint64_t checksum;           // a sum over the rows, so it does not depend on how a weight is cut up
};

// Reads some rows of a weight. Safe on any thread. Files are read and not mapped: one that shrinks is then an error
// and not a signal, and the process never holds a model twice.
WeightRows readRows(const Weight& weight, int firstRow, int rows);

// The same rows, for a weight that stays on disk. They are left in this thread's buffer of OpenFile if they can be used
// as they are, and otherwise in `converted`.
const uint8_t* viewRows(const Weight& weight, int firstRow, int rows, std::vector<uint8_t>& converted);

// How many rows to read at a time: enough to hide the system calls, and a multiple of 16.
int rowsPerRead(const Weight& weight);
// The same where the system does not read ahead.
int rowsPerDiskRead(const Weight& weight);

}  // namespace tokenstep
