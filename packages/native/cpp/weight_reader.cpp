#include "weight_reader.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "error.h"

namespace tokenstep {
namespace {

class PartFile {
 public:
  PartFile(const Weight& weight, const WeightPart& part) : weight_(weight), part_(part) {
    if (weight.contents) return;
    file_.rdbuf()->pubsetbuf(nullptr, 0);
    file_.open(std::filesystem::path(std::u8string(part.path.begin(), part.path.end())), std::ios::binary);
  }

  void read(uint64_t offset, uint8_t* bytes, size_t count) {
    if (weight_.contents && part_.offset + offset + count <= weight_.contents->size()) {
      std::memcpy(bytes, weight_.contents->data() + part_.offset + offset, count);
      return;
    }
    if (file_.seekg(std::streamoff(part_.offset + offset)).read(reinterpret_cast<char*>(bytes), std::streamsize(count)))
      return;
    throw Error("INVALID_MODEL", "Could not read " + weight_.name + " from " + part_.path +
                                     ": check that the file is whole and was not changed during the load.");
  }

 private:
  const Weight& weight_;
  const WeightPart& part_;
  std::ifstream file_;
};

template <size_t Size>
void gatherColumns(PartFile& file, const Weight& weight, int firstRow, int rows, uint8_t* bytes) {
  std::vector<uint8_t> run(rows * Size);
  for (size_t column = 0; column < size_t(weight.columns); column++) {
    file.read((column * weight.columnStride + firstRow) * Size, run.data(), run.size());
    for (size_t row = 0; row < size_t(rows); row++) {
      std::memcpy(bytes + (row * weight.columns + column) * Size, &run[row * Size], Size);
    }
  }
}

std::vector<uint8_t> readStored(const Weight& weight, int firstRow, int rows) {
  const size_t rowBytes = weight.stored->rowBytes(weight.columns),
               partBytes = weight.rows * rowBytes / weight.parts.size();
  std::vector<uint8_t> bytes(rows * rowBytes);
  for (size_t done = 0, count; done < bytes.size(); done += count) {
    const size_t at = firstRow * rowBytes + done, offset = at % partBytes;
    count = std::min(partBytes - offset, bytes.size() - done);
    PartFile file(weight, weight.parts[at / partBytes]);
    if (!weight.columnStride) {
      file.read(offset, &bytes[done], count);
    } else {
      const auto gather = weight.stored->blockBytes == 4 ? gatherColumns<4> : gatherColumns<2>;
      gather(file, weight, int(offset / rowBytes), int(count / rowBytes), &bytes[done]);
    }
  }
  return bytes;
}

// A vector as float32.
std::vector<uint8_t> transform(const Weight& weight, const std::vector<uint8_t>& stored) {
  std::vector<float> values(weight.columns);
  weight.stored->decode(stored.data(), weight.columns, values.data());
  for (float& value : values) value = weight.transform == Transform::PlusOne ? value + 1 : -exp(value);
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return {bytes, bytes + values.size() * sizeof(float)};
}

std::vector<uint8_t> convert(const Weight& weight, const std::vector<uint8_t>& stored, int rows) {
  const size_t storedBytes = weight.stored->rowBytes(weight.columns),
               rowBytes = weight.loaded->rowBytes(weight.columns);
  std::vector<uint8_t> bytes(rows * rowBytes);
  std::vector<float> values(weight.columns);
  for (int row = 0; row < rows; row++) {
    weight.stored->decode(&stored[row * storedBytes], weight.columns, values.data());
    int finite = 0;
    for (float value : values) finite += std::abs(value) < INFINITY;
    if (finite < weight.columns) {
      throw Error("INVALID_MODEL", weight.name +
                                       " holds NaN or infinity, so it cannot be quantised: get a sound copy of " +
                                       weight.parts[0].path + ".");
    }
    weight.loaded->encode(values.data(), weight.columns, &bytes[row * rowBytes]);
  }
  return bytes;
}

// Tells models apart, and is no defence against forgery. Four chains keep the multiplier busy.
uint64_t hashRow(const uint8_t* bytes, size_t count, uint64_t row) {
  const auto mix = [](uint64_t state, uint64_t word) { return std::rotl((state ^ word) * 0x9e3779b97f4a7c15, 29); };
  uint64_t chains[4] = {1, 2, 3, 4};
  const auto absorb = [&](const uint8_t* from, size_t size) {
    uint64_t words[4] = {};
    std::memcpy(words, from, size);
    for (int chain = 0; chain < 4; chain++) chains[chain] = mix(chains[chain], words[chain]);
  };
  for (; count >= 32; count -= 32, bytes += 32) absorb(bytes, 32);
  absorb(bytes, count);
  uint64_t hash = mix(5, row);
  for (uint64_t chain : chains) hash = mix(mix(hash, chain), 0);
  return hash;
}

}  // namespace

WeightRows readRows(const Weight& weight, int firstRow, int rows) {
  WeightRows result{readStored(weight, firstRow, rows), 0};
  if (weight.transform != Transform::None) {
    result.bytes = transform(weight, result.bytes);
  } else if (weight.loaded != weight.stored) {
    result.bytes = convert(weight, result.bytes, rows);
  }
  const size_t rowBytes = weight.loaded->rowBytes(weight.columns);
  for (int row = 0; row < rows; row++)
    result.checksum += hashRow(&result.bytes[row * rowBytes], rowBytes, firstRow + row);
  return result;
}

int rowsPerRead(const Weight& weight) {
  if (weight.columnStride) return 384;
  return 16 * int(std::max<size_t>(1, 6 * 1024 / weight.stored->rowBytes(weight.columns)));
}

}  // namespace tokenstep
