// The constants that fix the order of every float sum. Changing one changes the last bits of the logits.
#pragma once

namespace tokenstep {

// A reduction puts element i in lane i % Lanes, and then adds the upper half of the lanes to the lower until one is
// left.
constexpr int Lanes = 16;

// A sum along a matrix row is cut into pieces of this many inputs. Each is summed from zero, and they are added in
// order.
constexpr int PieceInputs = 256;

// Attention is cut at multiples of this position. Each span has a softmax of its own, and they are merged in order.
constexpr int SpanTokens = 128;

// Activations that meet quantised weights are rounded to 8 bits, with a scale for this many.
constexpr int ActivationBlock = 32;

}  // namespace tokenstep
