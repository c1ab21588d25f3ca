// What the matrix kernels are given, and the way from a sum to a product's output.
#pragma once

#include "kernels/blocks.h"
#include "kernels/inputs.h"
#include "methods.h"

namespace tokenstep::cuda {

// All that must be read to finish the sums of one output, in any row.
struct Column {
  float bias, scale, gateScale;
};

// Where one sum goes, with the rest of what must be read to finish it.
struct Destination {
  float* output;  // null past the matrix's edge
  float gate, addend;
};

struct DeviceProduct {
  const std::byte* weights;
  const std::byte* gateWeights;  // or null
  const float* bias;             // or null
  Segments gates;                // made by an earlier launch, or with null values
  Segments output;
  Activation activation;
  bool add;
  const float *scales, *gateScales;  // for each slab of `weights` and of `gateWeights`, or null
  int firstUnit;                     // units are panels or tiles, numbered through all the products of a launch

  TS_DEVICE const std::byte* panel(int slab, int index, bool ofGate, const PanelShape& shape) const {
    const int panels = (output.width + PanelRows - 1) / PanelRows;
    return (ofGate ? gateWeights : weights) + (size_t(slab) * panels + index) * shape.bytes();
  }

  TS_DEVICE Column column(int slab, int index) const {
    if (index >= output.width) return {};
    return {bias ? bias[size_t(slab) * output.width + index] : 0, scales ? scales[slab] : 1,
            gateScales ? gateScales[slab] : 1};
  }

  TS_DEVICE Destination destination(int row, int index) const {
    if (index >= output.width) return {};
    float* at = output[row] + index;
    return {at, gates.values ? gates[row][index] : 0, add ? *at : 0};
  }

  TS_DEVICE void finish(const Column& column, const Destination& to, float value) const {
    if (!to.output) return;
    value *= column.scale;
    if (bias) value += column.bias;
    const bool isGated = gateWeights || gates.values;
    const float activated = activate(activation, isGated ? to.gate * column.gateScale : value);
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

// The matrix that will be read after those of a launch.
struct UpcomingMatrix {
  const std::byte* weights;
  int panels;  // 0 if it is not known
  PanelShape panel;
};

// To these kernels a row is a segment. One launch does several products of one format, so that small matrices still
// fill the GPU.
struct MatmulArguments {
  static constexpr int MaxProducts = 4;
  DeviceProduct products[MaxProducts];
  int productCount, units, format, rows, rowsPerBlock;
  PanelShape panel;
  Tiling tiling;
  UpcomingMatrix upcoming;
  Prefetching prefetching;  // for one row
  int piecesAhead;          // for staged tiles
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
