// Float weights widen to float32 and meet unquantised activations, one FMA for each input.
#pragma once

#include <cstring>

#include "recipe/half.h"

namespace tokenstep {

template <class T>
struct FloatLayout {
  using Element = T;
  static constexpr int Inputs = 1, Bytes = sizeof(T);
};

template <class Format>
concept FloatFormat = requires { typename Format::Element; };

struct F32 : FloatLayout<float> {
  static constexpr const char* Name = "f32";

  static void encode(const float* value, uint8_t* bytes) { std::memcpy(bytes, value, Bytes); }
};

struct F16 : FloatLayout<Half> {
  static constexpr const char* Name = "f16";
};

struct BF16 : FloatLayout<Bfloat> {
  static constexpr const char* Name = "bf16";
};

}  // namespace tokenstep
