// An indexer, and the attention that reads what it chose.
//
//   mean[d]  = (sum of key[d] over a block's positions, in order) / blockSize       keys are float16
//   block[d] = rotate(mean[d] * factor * weight[d])                                 kept as float16
//   score    = sum over the query's heads, in order, of max(0, query . block)       fma, by the lanes of order.h
//
// The best blocks are chosen as a route's experts are. Attention then takes their positions, and those after the last
// whole block, as if they were all that there is: its spans are cut at every 128th of them. So while every block is
// chosen, the bits are those of plain attention.
#pragma once

#include "operation_table.h"
#include "recipe/half.h"
#include "recipe/math.h"

namespace tokenstep {

// `keyAt(position)` gives a position's stored key. The block ends at `last`.
TS_INLINE float blockMean(const Indexer& op, int last, int dimension, const auto& keyAt) {
  float sum = 0;
  for (int position = last + 1 - op.blockSize; position <= last; position++) sum += widen(keyAt(position)[dimension]);
  return sum / float(op.blockSize);
}

// What makes a block's key of its means.
struct BlockKey {
  const Indexer& op;
  const float *means, *weight, *frequencies;
  int pairs, last;

  TS_INLINE float factor() const {
    float squares = 0;
    for (int dimension = 0; dimension < op.headSize; dimension++) squares += means[dimension] * means[dimension];
    return 1 / ::sqrtf(squares / float(op.headSize) + op.epsilon);
  }

  TS_INLINE Half at(int dimension, float factor) const {
    const auto normed = [&](int index) { return means[index] * factor * weight[index]; };
    if (dimension >= 2 * pairs) return toHalf(normed(dimension));
    const int pair = dimension % pairs;
    const Rotation turn = rotation(float(last + 1 - op.blockSize) * frequencies[pair]);
    const float x = normed(pair), y = normed(pair + pairs), cos = turn.cos * op.scale, sin = turn.sin * op.scale;
    return toHalf(dimension < pairs ? x * cos - y * sin : x * sin + y * cos);
  }
};

// The positions that a row sees, in order.
struct ChosenPositions {
  const float* blocks;
  int mostBlocks, blockSize, position;

  TS_INLINE int wholeBlocks() const { return (position + 1) / blockSize; }
  TS_INLINE bool areAll() const { return wholeBlocks() <= mostBlocks; }
  TS_INLINE int count() const { return areAll() ? position + 1 : mostBlocks * blockSize + (position + 1) % blockSize; }

  TS_INLINE int at(int index) const {
    if (areAll()) return index;
    const int block = index / blockSize;
    return (block < mostBlocks ? int(blocks[block]) : wholeBlocks()) * blockSize + index % blockSize;
  }
};

}  // namespace tokenstep
