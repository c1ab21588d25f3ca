#include "weight_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "error.h"
#include "system/memory.h"

namespace tokenstep {
namespace {

constexpr size_t DiskReadBytes = 1 << 20;

class PartFile {
 public:
  PartFile(const Weight& weight, WeightPart part) : weight_(weight), part_(std::move(part)) {
    if (weight.contents || part_.file) return;
    file_.rdbuf()->pubsetbuf(nullptr, 0);
    file_.open(std::filesystem::path(std::u8string(part_.path.begin(), part_.path.end())), std::ios::binary);
  }

  void read(uint64_t offset, uint8_t* bytes, size_t count) {
    if (weight_.contents && part_.offset + offset + count <= weight_.contents->size()) {
      std::memcpy(bytes, weight_.contents->data() + part_.offset + offset, count);
      return;
    }
    if (part_.file) return void(std::memcpy(bytes, part_.file->read(part_.offset + offset, count).data(), count));
    if (file_.seekg(std::streamoff(part_.offset + offset)).read(reinterpret_cast<char*>(bytes), std::streamsize(count)))
      return;
    throw Error("INVALID_MODEL", "Could not read " + weight_.name + " from " + part_.path +
                                     ": check that the file is whole and was not changed during the load.");
  }

 private:
  const Weight& weight_;
  const WeightPart part_;
  std::ifstream file_;
};

template <size_t Size>
void gatherColumns(PartFile& file, const Weight& weight, int firstRow, int rows, uint8_t* bytes) {
  // A disk is slow at small reads, so there many columns are read at once, with the other rows that lie between them.
  const size_t stride = weight.columnStride, columns = weight.columns;
  const size_t together = weight.isOnDisk ? std::max<size_t>(1, DiskReadBytes / (stride * Size)) : 1;
  std::vector<uint8_t> run;
  for (size_t first = 0; first < columns; first += together) {
    const size_t count = std::min(together, columns - first);
    run.resize(((count - 1) * stride + rows) * Size);
    file.read((first * stride + firstRow) * Size, run.data(), run.size());
    for (size_t row = 0; row < size_t(rows); row++) {
      for (size_t column = 0; column < count; column++)
        std::memcpy(bytes + (row * columns + first + column) * Size, &run[(column * stride + row) * Size], Size);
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
      constexpr std::array BySize{gatherColumns<1>, gatherColumns<2>, gatherColumns<4>};
      const auto gather = BySize[weight.stored->blockBytes / 2];
      gather(file, weight, int(offset / rowBytes), int(count / rowBytes), &bytes[done]);
    }
  }
  return bytes;
}

// The scales of the rows of a weight. It keeps those that it has read of a part, which the next rows mostly share.
class ScaleReader {
 public:
  explicit ScaleReader(const Weight& weight) : weight_(weight) {}

  // Calls `visit(first, end, format, the scale's bytes)` for each run of a row's columns that has one scale, if it has
  // any.
  void forEachRun(int row, const auto& visit) {
    const int partRows = weight_.rows / int(weight_.parts.size());
    const WeightPart& part = weight_.parts[row / partRows];
    if (!part.scales) return;
    const BlockScales& scales = *part.scales;
    // A part is a view of the stored matrix, in which its elements are counted here.
    const uint64_t start =
        (part.offset - scales.matrixOffset) / weight_.stored->blockBytes * weight_.stored->blockInputs +
        uint64_t(row % partRows) * (weight_.columnStride ? 1 : weight_.columns);
    for (int first = 0, count; first < weight_.columns; first += count) {
      const uint64_t element = start + uint64_t(first) * std::max(1, weight_.columnStride);
      const int column = int(element % scales.matrixColumns);
      const int restOfBlock =
          std::min(scales.blockColumns - column % scales.blockColumns, scales.matrixColumns - column);
      count = weight_.columnStride ? 1 : std::min(restOfBlock, weight_.columns - first);
      const uint8_t* line = lineOf(scales, element / scales.matrixColumns / scales.blockRows);
      visit(first, first + count, *scales.format, line + scales.format->rowBytes(column / scales.blockColumns));
    }
  }

 private:
  // The scales of one row of blocks.
  const uint8_t* lineOf(const BlockScales& scales, uint64_t index) {
    if (&scales != scales_) {
      scales_ = &scales;
      file_.emplace(weight_, WeightPart{scales.path, scales.offset, {}, scales.file});
      lines_.clear();
    }
    const size_t bytes = scales.format->rowBytes(ceilDiv(scales.matrixColumns, scales.blockColumns));
    const auto [line, isNew] = lines_.try_emplace(index, bytes);
    if (isNew) file_->read(index * bytes, line->second.data(), bytes);
    return line->second.data();
  }

  const Weight& weight_;
  const BlockScales* scales_ = nullptr;
  std::optional<PartFile> file_;
  std::map<uint64_t, std::vector<uint8_t>> lines_;
};

// In safetensors a byte has the codes of two neighbours, and the scales are a tensor of their own.
std::vector<uint8_t> joinMxfp4(const Weight& weight, const std::vector<uint8_t>& stored, int firstRow, int rows) {
  const size_t blocks = weight.columns / weight.stored->blockInputs;
  std::vector<uint8_t> bytes(rows * blocks * weight.loaded->blockBytes);
  ScaleReader scales(weight);
  for (int row = 0; row < rows; row++) {
    scales.forEachRun(firstRow + row, [&](int first, int, const Format&, const uint8_t* scale) {
      const size_t index = row * blocks + first / weight.stored->blockInputs;
      const uint8_t* codes = &stored[index * weight.stored->blockBytes];
      uint8_t* block = &bytes[index * weight.loaded->blockBytes];
      block[0] = *scale;
      for (int pair = 0; pair < 8; pair++) {
        block[1 + 2 * pair] = uint8_t((codes[pair] & 0x0f) | codes[8 + pair] << 4);
        block[2 + 2 * pair] = uint8_t(codes[pair] >> 4 | (codes[8 + pair] & 0xf0));
      }
    });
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

std::vector<uint8_t> convert(const Weight& weight, const std::vector<uint8_t>& stored, int firstRow, int rows) {
  const size_t storedBytes = weight.stored->rowBytes(weight.columns),
               rowBytes = weight.loaded->rowBytes(weight.columns);
  std::vector<uint8_t> bytes(rows * rowBytes);
  std::vector<float> values(weight.columns);
  ScaleReader scales(weight);
  for (int row = 0; row < rows; row++) {
    weight.stored->decode(&stored[row * storedBytes], weight.columns, values.data());
    scales.forEachRun(firstRow + row, [&](int first, int end, const Format& format, const uint8_t* stored) {
      float scale;
      format.decode(stored, 1, &scale);
      for (int column = first; column < end; column++) values[column] *= scale;
    });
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
  } else if (weight.stored == &findFormat("e2m1")) {
    result.bytes = joinMxfp4(weight, result.bytes, firstRow, rows);
  } else if (weight.loaded != weight.stored) {
    result.bytes = convert(weight, result.bytes, firstRow, rows);
  }
  const size_t rowBytes = weight.loaded->rowBytes(weight.columns);
  for (int row = 0; row < rows; row++)
    result.checksum += hashRow(&result.bytes[row * rowBytes], rowBytes, firstRow + row);
  return result;
}

const uint8_t* viewRows(const Weight& weight, int firstRow, int rows, std::vector<uint8_t>& converted) {
  const int partRows = weight.rows / int(weight.parts.size());
  const WeightPart& part = weight.parts[firstRow / partRows];
  const size_t rowBytes = weight.stored->rowBytes(weight.columns);
  if (weight.loaded == weight.stored && !weight.columnStride && firstRow % partRows + rows <= partRows)
    return part.file->read(part.offset + firstRow % partRows * rowBytes, rows * rowBytes).data();
  converted = readRows(weight, firstRow, rows).bytes;
  return converted.data();
}

int rowsPerDiskRead(const Weight& weight) {
  if (weight.columnStride) return roundUp(weight.slabRows(), 16);
  return 16 * int(std::max<size_t>(1, DiskReadBytes / 16 / weight.stored->rowBytes(weight.columns)));
}

int rowsPerRead(const Weight& weight) {
  if (weight.columnStride) return 384;
  return 16 * int(std::max<size_t>(1, 6 * 1024 / weight.stored->rowBytes(weight.columns)));
}

}  // namespace tokenstep
