// The weight formats as values, for code that chooses one at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tokenstep {

struct Format {
  int id;  // -1 for a format that is only read from files
  const char* name;
  int blockInputs, blockBytes;
  void (*decode)(const uint8_t* row, int columns, float* values);
  // Null unless weights can be converted to this format.
  void (*encode)(const float* values, int columns, uint8_t* row);

  bool hasKernels() const { return id >= 0; }
  size_t rowBytes(int columns) const { return size_t(columns / blockInputs) * blockBytes; }
};

const Format& findFormat(const std::string& name);

}  // namespace tokenstep
