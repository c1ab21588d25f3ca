#include "format.h"

#include <bit>

#include "error.h"
#include "recipe/formats/all.h"

namespace tokenstep {
namespace {

static_assert(std::endian::native == std::endian::little, "Weights are read as the files have them");

template <class F>
void decodeRow(const uint8_t* row, int columns, float* values) {
  for (int column = 0; column < columns; column += F::Inputs, row += F::Bytes) {
    if constexpr (FloatFormat<F>) {
      typename F::Element element;
      std::memcpy(&element, row, F::Bytes);
      values[column] = widen(element);
    } else {
      uint32_t words[F::Words];
      Half halves[F::Halves];
      F::split(row, words, halves);
      decodeBlock<F>({words, halves, 1}, values + column);
    }
  }
}

template <class F>
void encodeRow(const float* values, int columns, uint8_t* row) {
  for (int column = 0; column < columns; column += F::Inputs, row += F::Bytes) F::encode(values + column, row);
}

constexpr auto Formats = AllFormats::table([id = 0]<class F>(F) mutable {
  Format format{id++, F::Name, F::Inputs, F::Bytes, decodeRow<F>, nullptr};
  if constexpr (requires { &F::encode; }) format.encode = encodeRow<F>;
  return format;
});

}  // namespace

const Format& findFormat(const std::string& name) {
  for (const Format& format : Formats) {
    if (name == format.name) return format;
  }
  throw Error("UNSUPPORTED_MODEL", "This backend has no kernels for the weight format " + name + ": update it.");
}

}  // namespace tokenstep
