#include "variants.h"

#include <algorithm>

#include "recipe/half.h"

namespace tokenstep::cuda {
namespace {

DeviceMemory upload(const PinnedMemory& staging, Stream& stream) {
  DeviceMemory memory(staging.size());
  stream.copy(memory.at(), staging.at(), staging.size(), cudaMemcpyHostToDevice);
  stream.wait();
  return memory;
}

// Returns the end of what it wrote.
Half* transpose(const std::vector<float>& values, size_t columns, Half* to) {
  const size_t rows = values.size() / columns;
  for (size_t row = 0; row < rows; row++) {
    for (size_t column = 0; column < columns; column++)
      to[column * rows + row] = toHalf(values[row * columns + column]);
  }
  return to + values.size();
}

}  // namespace

void addChanges(Variant& variant, const VariantChanges& changes, Stream& stream) {
  for (const auto& [weight, rank, scale, down, up] : changes.lowRanks) {
    const PinnedMemory staging((down.size() + up.size()) * sizeof(Half));
    transpose(up, rank, transpose(down, down.size() / rank, staging.at<Half>()));
    variant.lowRanks.insert_or_assign(weight, LowRank{upload(staging, stream), rank, scale});
  }
  for (const auto& [buffer, after, vector] : changes.steerings) {
    const PinnedMemory staging(vector.size() * sizeof(float));
    std::ranges::copy(vector, staging.at<float>());
    variant.steerings[after] = {buffer, upload(staging, stream)};
  }
}

}  // namespace tokenstep::cuda
