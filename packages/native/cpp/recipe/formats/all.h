#pragma once

#include <array>

#include "recipe/formats/floats.h"
#include "recipe/formats/q4_0.h"
#include "recipe/formats/q4_1.h"
#include "recipe/formats/q6_k.h"
#include "recipe/formats/q8_0.h"

namespace tokenstep {

template <class... Formats>
struct FormatList {
  static constexpr int Count = sizeof...(Formats);

  // One entry for each format, from `make(Format{})`. A format's id is its place in such a table.
  static constexpr auto table(auto make) { return std::array{make(Formats{})...}; }
};

using AllFormats = FormatList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q6_K>;

}  // namespace tokenstep
