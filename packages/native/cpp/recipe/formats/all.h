#pragma once

#include <array>

#include "recipe/formats/floats.h"
#include "recipe/formats/iq1.h"
#include "recipe/formats/iq2.h"
#include "recipe/formats/iq3.h"
#include "recipe/formats/iq4_nl.h"
#include "recipe/formats/iq4_xs.h"
#include "recipe/formats/mxfp4.h"
#include "recipe/formats/nvfp4.h"
#include "recipe/formats/ptq1_0.h"
#include "recipe/formats/q1_0.h"
#include "recipe/formats/q2_0.h"
#include "recipe/formats/q2_k.h"
#include "recipe/formats/q3_k.h"
#include "recipe/formats/q4_0.h"
#include "recipe/formats/q4_1.h"
#include "recipe/formats/q4_k.h"
#include "recipe/formats/q5_0.h"
#include "recipe/formats/q5_1.h"
#include "recipe/formats/q5_k.h"
#include "recipe/formats/q6_k.h"
#include "recipe/formats/q8_0.h"
#include "recipe/formats/tq1_0.h"
#include "recipe/formats/tq2_0.h"

namespace tokenstep {

template <class Format>
concept StaysSmall = FloatFormat<Format> || 10 * (4 * Format::Words + 2 * Format::Halves) <= 11 * Format::Bytes;

template <class... Formats>
struct FormatList {
  static_assert((StaysSmall<Formats> && ...), "A split block may take at most 1.1 times its bytes in the file");
  static constexpr int Count = sizeof...(Formats);

  // One entry for each format, from `make(Format{})`. A format's id is its place in such a table.
  static constexpr auto table(auto make) { return std::array{make(Formats{})...}; }
};

using AllFormats =
    FormatList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q6_K, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, IQ4_NL, IQ4_XS, MXFP4, TQ1_0,
               TQ2_0, Q1_0, Q2_0, PQ2_0, PTQ1_0, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, IQ1_M, IQ1_S, NVFP4>;

}  // namespace tokenstep
