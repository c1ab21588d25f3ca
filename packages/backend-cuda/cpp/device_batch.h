// A batch as the kernels see it. It goes to the device in one copy:
//
//   | BatchHeader | a Row for each row | with states, a DeviceChunk for each chunk | each chunk's page addresses |
//   | in a batch that repeats, a Draw for each row and the stop tokens |
#pragma once

#include "batch.h"
#include "recipe/half.h"

namespace tokenstep::cuda {

// For a batch that repeats, whose every step rewrites the rows for the next. Zeros otherwise.
struct BatchHeader {
  size_t stepResultBytes;
  Draw* draws;
  int32_t* choices;  // where the next step leaves one for each row
  const int32_t* stopTokens;
  int stopTokenCount;
  int hasStopped;  // the steps that are still queued then skip their matrix products
};

// What a scan leaves for the host. `topK` Candidates follow it.
struct ScanSums {
  double mass, moment;
};

struct Row {
  Half* const* pages;  // its sequence's, from position 0, for CachePlace::page
  ScanSums* result;
  int32_t token;
  int position;
  // A run is neighbouring rows with consecutive positions of one sequence.
  int16_t placeInRun, restOfRun;  // the rest includes this row
  int topK;                       // 0 if the row is not scanned
  int variantSlot;  // 0 for the model itself, or else 1 more than its variant's place in BatchShape::variants
  int rowsAfter;    // in its chunk
};

// ChunkState of batch.h, with where the chunk's rows lie: those with no output in one run, and the rest in another.
struct DeviceChunk {
  const float* from;  // or null
  float *to, *spare;
  int replay, journal, rows;
  int plainRows, firstPlain, firstOutput;

  TS_INLINE int row(int step) const { return step < plainRows ? firstPlain + step : firstOutput + step - plainRows; }
};

// The rows of a buffer of activations. Each starts on a multiple of 16 bytes.
struct Buffer {
  float* values;
  int width, stride;

  TS_INLINE float* operator[](int row) const { return values + size_t(row) * stride; }
};

}  // namespace tokenstep::cuda
