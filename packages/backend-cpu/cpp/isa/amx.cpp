// A tiling for AMX, whose matrix unit gives the integer dot products of 16 rows with one group of a panel at once.
// They are scaled and added up on AVX-512, as in every other build.
//
// The instructions are spelled out, since the intrinsics of GCC 12 do not say which memory they read.
#include "isa/avx512.h"
#include "kernels/unpacked_matmul.h"

namespace tokenstep::cpu {
namespace {

// The matrix unit multiplies signed by signed bytes, so Zero is taken from the codes as they are unpacked.
template <class Format>
struct SignedCodes {
  using Weights = Words;

  static TS_INLINE Weights weights(Words codes) {
    return {_mm512_sub_epi8(codes.all, _mm512_set1_epi8(char(Format::Zero)))};
  }
};

using V = Avx512<SignedCodes>;

// There are two sets of matrix registers, so that one group need not wait for the one before. In set n, register 3n has
// the sums, 3n + 1 the inputs, and 3n + 2 the weights.
struct alignas(CacheLine) RegisterShapes {
  uint8_t palette = 1, reserved[15] = {};
  uint16_t rowBytes[16];
  uint8_t rows[16];
};

template <int Group>
constexpr RegisterShapes ShapesFor{.rowBytes = {CacheLine, Group, CacheLine, CacheLine, Group, CacheLine},
                                   .rows = {Lanes, Lanes, Group / 4, Lanes, Lanes, Group / 4}};

template <int Set>
TS_INLINE void multiplyMatrices(const void* inputs, size_t inputStride, const void* weights, void* sums) {
  asm volatile(
      "tilezero %%tmm%c[s]\n"
      "tileloadd (%[inputs],%[stride],1), %%tmm%c[i]\n"
      "tileloadd (%[weights],%[line],1), %%tmm%c[w]\n"
      "tdpbssd %%tmm%c[w], %%tmm%c[i], %%tmm%c[s]\n"
      "tilestored %%tmm%c[s], (%[sums],%[line],1)"
      :
      : [s] "i"(3 * Set), [i] "i"(3 * Set + 1), [w] "i"(3 * Set + 2), [inputs] "r"(inputs), [stride] "r"(inputStride),
        [weights] "r"(weights), [sums] "r"(sums), [line] "r"(size_t(CacheLine))
      : "memory");
}

template <class Format>
struct MatrixUnit {
  static constexpr int Rows = Lanes, Groups = PieceGroups<Format>;
  using Group = UnpackedGroup<V, Format>;

  static TS_INLINE void multiply(const UnpackedPiece<Group, Format>& piece, const InputGroup<Format>* const* inputs,
                                 bool isFirst, float* outputs) {
    // A matrix register is loaded from rows that are evenly spaced.
    alignas(CacheLine) int8_t gathered[Groups][Rows][Format::Group];
    for (int group = 0; group < piece.groupCount; group++) {
      for (int row = 0; row < Rows; row++) std::memcpy(gathered[group][row], inputs[row][group].values, Format::Group);
    }

    for (int panel = 0; panel < piece.panelCount; panel++) {
      const Group* groups = piece.groups[panel];
      alignas(CacheLine) uint32_t dots[Groups][Rows][Lanes];
      for (int group = 0; group < piece.groupCount; group += 2) {
        multiplyMatrices<0>(gathered[group], Format::Group, groups[group].quads, dots[group]);
        if (const int next = group + 1; next < piece.groupCount)
          multiplyMatrices<1>(gathered[next], Format::Group, groups[next].quads, dots[next]);
      }
      Floats sums[Rows][1];
      forEachSum(sums, [](Floats& sum, int, int) { sum = Floats(0); });
      for (int group = 0; group < piece.groupCount; group++) {
        forEachSum(sums, [&](Floats& sum, int row, int) {
          addScaled(sum, toFloats(Words::load(dots[group][row])), groups[group], inputs[row][group]);
        });
      }
      addPiece(sums, isFirst, outputs + panel * Lanes);
    }
  }
};

template <class Format>
void multiplyOnAmx(const std::byte* panels, int panelCount, int columns, const void* const* rows, int rowCount,
                   Tile& tile) {
  asm volatile("ldtilecfg %0" : : "m"(ShapesFor<Format::Group>));
  multiplyUnpacked<V, Format, MatrixUnit<Format>>(panels, panelCount, columns, rows, rowCount, tile);
  asm volatile("tilerelease");
}

}  // namespace

constinit const Products AmxProducts = extraTilings(8, []<class Format>(Format) { return multiplyOnAmx<Format>; });

}  // namespace tokenstep::cpu
