// What the matrix kernels are given, and the way from a sum to a product's output.
#pragma once

#include "kernels/blocks.h"
#include "kernels/inputs.h"

namespace tokenstep::cuda {

// Where one sum goes, with all that must be read to finish it.
struct Destination {
  float* output;  // null past the matrix's edge
  float bias, gate, addend, scale, gateScale;
};

struct DeviceProduct {
  const std::byte* weights;
  const std::byte* gateWeights;  // or null; tiles do not take them
  const float* bias;             // or null
  Segments gates;                // made by an earlier launch, or with null values
  Segments output;
  Activation activation;
  bool add;
  const float *scales, *gateScales;  // for each slab of `weights` and of `gateWeights`, or null
  int firstUnit;                     // units are panels or tiles, numbered through all the products of a launch

  // The first piece of one of a slab's panels, counted in pieces.
  TS_DEVICE size_t panelStart(int slab, int panel, int pieces) const {
    return (size_t(slab) * ((output.width + PanelRows - 1) / PanelRows) + panel) * pieces;
  }

  TS_DEVICE Destination destination(int slab, int row, int column) const {
    if (column >= output.width) return {};
    float* at = output[row] + column;
    return {at,
            bias ? bias[size_t(slab) * output.width + column] : 0,
            gates.values ? gates[row][column] : 0,
            add ? *at : 0,
            scales ? scales[slab] : 1,
            gateScales ? gateScales[slab] : 1};
  }

  TS_DEVICE void finish(const Destination& to, float value) const {
    if (!to.output) return;
    value *= to.scale;
    if (bias) value += to.bias;
    const bool isGated = gateWeights || gates.values;
    const float activated = activate(activation, isGated ? to.gate * to.gateScale : value);
    value = isGated ? activated * value : activated;
    *to.output = add ? to.addend + value : value;
  }
};

// Which slab each segment of the outputs meets.
struct Slabbing {
  int slabs, segments;  // of each row
  Buffer choices;       // with null values, the slabs are taken in order
  // For tiles: how many segments meet each slab, and for each slab BatchRows places for their numbers.
  int *counts, *members;

  TS_DEVICE int slabOf(int segment) const {
    if (slabs == 1) return 0;
    return choices.values ? int(choices[segment / segments][segment % segments]) : segment % segments;
  }
};

// To these kernels a row is a segment. One launch does several products of one format, so that small matrices still
// fill the GPU.
struct MatmulArguments {
  static constexpr int MaxProducts = 4;
  DeviceProduct products[MaxProducts];
  int productCount, units, format, pieceBytes, rows, rowsPerBlock;
  Slabbing slabbing;
  int sharers;  // how many neighbouring rows have the same input
  Input input;
  const void* prepared;  // [input][piece], unless the kernel prepares its own
  const BatchHeader* header;

  TS_DEVICE const DeviceProduct& productOf(int unit) const {
    int index = productCount - 1;
    while (unit < products[index].firstUnit) index--;
    return products[index];
  }
};

}  // namespace tokenstep::cuda
