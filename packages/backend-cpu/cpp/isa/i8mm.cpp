// A tiling for Arm's i8mm. Its smmla multiplies 8 inputs of two rows by the same 8 of two outputs, into
//
//   | row 0, output 0 | row 0, output 1 | row 1, output 0 | row 1, output 1 |
#include "isa/neon.h"
#include "kernels/unpacked_matmul.h"

namespace tokenstep::cpu {
namespace {

constexpr int OutputPairs = Lanes / 2;

// A group whose quads are joined two by two, so that a register has 8 inputs of each of two outputs.
template <class Format>
struct PairedGroup {
  int8x16_t eights[Format::Group / 8][OutputPairs];
  Floats factors[2];

  TS_INLINE void unpack(const auto& packed) {
    TS_UNROLL for (int eight = 0; eight < Format::Group / 8; eight++) {
      const auto first = packed.weights(2 * eight), second = packed.weights(2 * eight + 1);
      TS_UNROLL for (int part = 0; part < 4; part++) {
        const int32x4_t a = vreinterpretq_s32_s8(first.parts[part]), b = vreinterpretq_s32_s8(second.parts[part]);
        eights[eight][2 * part] = vreinterpretq_s8_s32(vzip1q_s32(a, b));
        eights[eight][2 * part + 1] = vreinterpretq_s8_s32(vzip2q_s32(a, b));
      }
    }
    factors[0] = packed.scale();
    if constexpr (HasOffset<Format>) factors[1] = packed.offset();
  }
  TS_INLINE Floats scale() const { return factors[0]; }
  TS_INLINE Floats offset() const { return factors[1]; }
};

template <class Format>
struct MatrixUnit {
  static constexpr int Rows = 2;
  using Group = PairedGroup<Format>;

  static TS_INLINE void add(Floats (&sums)[Rows][1], const Group& weights, const InputGroup<Format>& upper,
                            const InputGroup<Format>& lower) {
    int32x4_t dots[OutputPairs] = {};
    TS_UNROLL for (int eight = 0; eight < Format::Group / 8; eight++) {
      const int8x16_t inputs = vcombine_s8(vld1_s8(upper.values + 8 * eight), vld1_s8(lower.values + 8 * eight));
      TS_UNROLL for (int pair = 0; pair < OutputPairs; pair++) {
        dots[pair] = vmmlaq_s32(dots[pair], inputs, weights.eights[eight][pair]);
      }
    }
    const auto rowOf = [&](const auto& half) {
      return eachPart<Floats>(
          [&](int i) { return vcvtq_f32_s32(vcombine_s32(half(dots[2 * i]), half(dots[2 * i + 1]))); });
    };
    addScaled(sums[0][0], rowOf([](int32x4_t four) { return vget_low_s32(four); }), weights, upper);
    addScaled(sums[1][0], rowOf([](int32x4_t four) { return vget_high_s32(four); }), weights, lower);
  }

  static TS_INLINE void multiply(const UnpackedPiece<Group, Format>& piece, const InputGroup<Format>* const* inputs,
                                 bool isFirst, float* outputs) {
    for (int panel = 0; panel < piece.panelCount; panel++) {
      Floats sums[Rows][1] = {{Floats(0)}, {Floats(0)}};
      for (int group = 0; group < piece.groupCount; group++)
        add(sums, piece.groups[panel][group], inputs[0][group], inputs[1][group]);
      addPiece(sums, isFirst, outputs + panel * Lanes);
    }
  }
};

}  // namespace

constinit const Products I8mmProducts =
    extraTilings(4, []<class Format>(Format) { return multiplyUnpacked<Neon, Format, MatrixUnit<Format>>; });

}  // namespace tokenstep::cpu
