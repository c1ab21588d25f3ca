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
      Half halves[F::Halves + 1];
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

// A sign, 4 bits of exponent and 3 of mantissa. It has no infinity, and one NaN of each sign.
float widenE4m3(uint8_t byte) {
  if ((byte & 0x7f) == 0x7f) return NAN;
  return widen(Half((byte & 0x80) << 8 | (byte & 0x7f) << 7)) * 256;
}

// A power of two.
float widenE8m0(uint8_t byte) { return byte == 0xff ? NAN : std::ldexp(1.0f, byte - 127); }

template <float (*Widen)(uint8_t)>
void decodeBytes(const uint8_t* row, int columns, float* values) {
  static const auto table = [] {
    std::array<float, 256> all;
    for (int byte = 0; byte < 256; byte++) all[byte] = Widen(uint8_t(byte));
    return all;
  }();
  for (int column = 0; column < columns; column++) values[column] = table[row[column]];
}

// e2m1 is the codes of MXFP4 without their scales. They are joined to those, and never decoded alone.
constexpr Format StoredOnly[] = {{-1, "f8_e4m3", 1, 1, decodeBytes<widenE4m3>, nullptr},
                                 {-1, "e8m0", 1, 1, decodeBytes<widenE8m0>, nullptr},
                                 {-1, "e2m1", MXFP4::Inputs, MXFP4::Inputs / 2, nullptr, nullptr}};

}  // namespace

const Format& findFormat(const std::string& name) {
  for (const Format& format : Formats) {
    if (name == format.name) return format;
  }
  for (const Format& format : StoredOnly) {
    if (name == format.name) return format;
  }
  throw Error("UNSUPPORTED_MODEL", "This backend has no kernels for the weight format " + name + ": update it.");
}

}  // namespace tokenstep
