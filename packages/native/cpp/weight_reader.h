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

// How many rows to read at a time: enough to hide the system calls, and a multiple of 16.
int rowsPerRead(const Weight& weight);

}  // namespace tokenstep
