// One row of each recurrence, for one column of a head's matrix. S[i] is that column's element for key dimension i.
//
// The delta rule. Each sum is one FMA for each i, in order, from zero:
//
//   k[i]     = key[i] * unitFactor(squares of the key)         squares: fma(x, x, sum), by the lanes of order.h
//   q[i]     = query[i] * queryFactor(squares of the query)
//   recalled = sum of k[i] * S[i]
//   change   = deltaChange(value, recalled, gates)
//   S[i]     = deltaUpdate(S[i], k[i], change, gates.decay)
//   output   = sum of q[i] * S[i]
//
// Mamba-2, whose key is its B and whose query is its C. The sum is as above:
//
//   S[i]     = deltaUpdate(S[i], key[i], value * gates.strength, gates.decay)
//   output   = fma(skip, value, sum of query[i] * S[i])
//
// The Hebbian rule. Its sum is cut into pieces of PieceInputs, as a matrix product's is:
//
//   output   = sum of key[i] * S[i]
//   S[i]     = hebbianUpdate(S[i], key[i], value, decay)
#pragma once

#include "recipe/math.h"

namespace tokenstep {

TS_INLINE float unitFactor(float squares, float epsilon) { return 1 / ::sqrtf(squares + epsilon); }

TS_INLINE float queryFactor(float squares, float epsilon, int keySize) {
  return unitFactor(squares, epsilon) / ::sqrtf(float(keySize));
}

struct DeltaGates {
  float decay, strength;
};

TS_INLINE DeltaGates deltaGates(float alpha, float beta, float rate, float bias) {
  return {exp(rate * softplus(alpha + bias)), sigmoid(beta)};
}

TS_INLINE DeltaGates mambaGates(float step, float rate, float bias) {
  const float time = softplus(step + bias);
  return {exp(rate * time), time};
}

template <class F>
TS_INLINE F deltaChange(F value, F recalled, DeltaGates gates) {
  return (value - recalled * F(gates.decay)) * F(gates.strength);
}

template <class F>
TS_INLINE F deltaUpdate(F state, F key, F change, F decay) {
  return fma(key, change, state * decay);
}

// Keys are sparse, so most elements only decay. They are cut off before they become subnormal, which is slow.
template <class F>
TS_INLINE F hebbianUpdate(F state, F key, F value, F decay) {
  const F decayed = fma(key, value, state) * decay;
  return zeroWhereLess(magnitude(decayed), F(0x1p-100f), decayed);
}

}  // namespace tokenstep
