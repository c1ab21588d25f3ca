// One piece of a warp's share of a quantised tile. The tensor cores give each group's integer dot product, and the
// recipe's float steps follow in registers. A thread decodes just the codes that the tensor cores take from it.
#pragma once

#include "kernels/blocks.h"
#include "kernels/inputs.h"
#include "tiling.h"

namespace tokenstep::cuda {

// The sums of two panels for `Rows` rows, in fragments of a panel by 8 rows. A thread has four sums of each fragment.
template <int Rows>
struct WarpSums {
  static constexpr int Fragments = Rows / 8;
  float values[Tiling::WarpPanels][Fragments][4] = {};

  // Where one of a lane's sums is in its panel, and among the warp's rows.
  static TS_DEVICE unsigned output(unsigned lane, int sum) { return sum / 2 * 8 + lane / 4; }
  static TS_DEVICE unsigned row(unsigned lane, int fragment, int sum) { return 8 * fragment + lane % 4 * 2 + sum % 2; }

  // Calls `body(panel, fragment)`.
  template <class Body>
  static TS_DEVICE void forEachFragment(Body body) {
    TS_UNROLL for (int index = 0; index < Tiling::WarpPanels * Fragments; index++)
        body(index / Fragments, index % Fragments);
  }
};

template <class Format>
TS_DEVICE uint32_t signedCodes(uint32_t codes) {
  return Format::Zero == 0 ? codes : (codes + (128u - Format::Zero) * EachByte) ^ 0x80 * EachByte;
}

// For each fragment of rows, this thread's quad of each half of a block of the activations.
template <int Fragments>
TS_DEVICE void loadInputs(uint32_t (&quads)[Fragments][2], const QuantizedPiece* rows, int block, unsigned lane) {
  if constexpr (Fragments == 1) {
    TS_UNROLL for (int half = 0; half < 2; half++) quads[0][half] =
        rows[lane / 4].quads[8 * block + 4 * half + lane % 4];
  } else {
    TS_UNROLL for (int first = 0; first < Fragments; first += 2) {
      uint32_t four[4];
      loadFragments(four, &rows[8 * first + lane / 16 * 8 + lane % 8].quads[8 * block + lane / 8 % 2 * 4]);
      TS_UNROLL for (int index = 0; index < 4; index++) quads[first + index / 2][index % 2] = four[index];
    }
  }
}

// Adds the 32 inputs of one block of the activations, which are one or two groups.
template <class Format, int Rows>
TS_DEVICE void addBlock(WarpSums<Rows>& sums, const std::byte* const (&panels)[Tiling::WarpPanels],
                        const QuantizedPiece* rows, unsigned block, unsigned lane) {
  using Sums = WarpSums<Rows>;
  using Weights = QuantizedWeights<Format, WordsInMemory<Format>>;
  constexpr int Parts = ActivationBlock / Format::Group;
  uint32_t inputs[Sums::Fragments][2];
  loadInputs(inputs, rows, block, lane);
  TS_UNROLL for (int panel = 0; panel < Tiling::WarpPanels; panel++) {
    const Weights outputs[] = {{{panels[panel], int(Sums::output(lane, 0))}},
                               {{panels[panel], int(Sums::output(lane, 2))}}};
    uint32_t codes[4];
    TS_UNROLL for (int index = 0; index < 4; index++) {
      codes[index] = signedCodes<Format>(outputs[index % 2].codes(8 * block + index / 2 * 4 + lane % 4));
    }
    TS_UNROLL for (int part = 0; part < Parts; part++) {
      const unsigned group = block * Parts + part;
      float scales[2], offsets[2];
      TS_UNROLL for (int half = 0; half < 2; half++) {
        scales[half] = outputs[half].scale(group);
        if constexpr (HasOffset<Format>) offsets[half] = outputs[half].offset(group);
      }
      TS_UNROLL for (int fragment = 0; fragment < Sums::Fragments; fragment++) {
        // Summed on top of Rounder's bits, a dot product becomes a float by one subtraction, and not a slow conversion.
        const int start = std::bit_cast<int>(float(Rounder));
        int dots[4] = {start, start, start, start};
        if constexpr (Parts == 1) {
          multiplyFragments(dots, codes, inputs[fragment][0], inputs[fragment][1]);
        } else {
          multiplyFragments(dots, codes[2 * part], codes[2 * part + 1], inputs[fragment][part]);
        }
        TS_UNROLL for (int sum = 0; sum < 4; sum++) {
          const QuantizedPiece& input = rows[Sums::row(lane, fragment, sum)];
          const float scale = input.scales[block];
          float& total = sums.values[panel][fragment][sum];
          total = fma(fromBits(dots[sum]) - Rounder, scales[sum / 2] * scale, total);
          if constexpr (HasOffset<Format>) {
            const float inputSum = scale * float(sumOfGroup<Format::Group>(input.sums[block], part));
            total = fma(offsets[sum / 2], inputSum, total);
          }
        }
      }
    }
  }
}

// Unrolled, a format's indices are constants. That is worth its code and its time to compile for the common formats.
template <class Format, class... Common>
constexpr bool IsAnyOf = (std::is_same_v<Format, Common> || ...);
template <class Format>
constexpr bool IsUnrolled = IsAnyOf<Format, Q8_0, Q4_0, Q4_K, Q6_K>;

template <class Format, int Rows>
TS_DEVICE void addPiece(WarpSums<Rows>& sums, const std::byte* const (&panels)[Tiling::WarpPanels],
                        const QuantizedPiece* rows) {
  constexpr int Blocks = PieceInputs / ActivationBlock;
  const unsigned lane = freshLane();
  _Pragma("unroll(IsUnrolled<Format> ? Blocks : 1)") for (int block = 0; block < Blocks; block++) {
    addBlock<Format>(sums, panels, rows, block, lane);
  }
}

}  // namespace tokenstep::cuda
