// The recurrences of recipe/recurrence.h. A lane is one value column, so no sum crosses lanes. A head's matrix lies in
// tiles of a few vectors of columns, each of which goes through all of a chunk's rows while it is in the cache:
//
//   | tile 0: key dimension 0, key dimension 1... | tile 1: key dimension 0... |
#pragma once

#include <memory>

#include "kernels/float_matmul.h"
#include "recipe/recurrence.h"

namespace tokenstep::cpu {

// Calls `advance(row, before, after)` for each row, on the `count` floats at `offset` in a head's matrix. The rows
// that are not kept work in `scratch`.
TS_INLINE void advanceRows(const RecurrentHead& head, size_t offset, int count, float* scratch, const auto& advance) {
  float* kept = head.to + offset;
  const float* before = head.from ? head.from + offset : kept;
  if (!head.from) std::fill_n(kept, count, 0.0f);
  if (head.from && head.keptRows == 0) std::copy_n(before, count, kept);
  for (int row = 0; row < int(head.rows.size()); row++) {
    float* after = row < head.keptRows ? kept : scratch;
    advance(head.rows[row], before, after);
    before = after;
  }
}

template <class F>
TS_INLINE Slice<F> columnsOf(int vector, int valueSize) {
  return {vector * Lanes, std::min(Lanes, valueSize - vector * Lanes)};
}

// Multiplies a vector by `factorOf(the sum of its squares)`.
template <class F>
TS_INLINE void rescale(const float* input, int size, float* output, const auto& factorOf) {
  F squares(0);
  forEachSlice<F>(size, [&](Slice<F> slice) { squares = fma(slice.load(input), slice.load(input), squares); });
  const F factor(factorOf(sumLanes(squares)));
  forEachSlice<F>(size, [&](Slice<F> slice) { store(output + slice.first, slice.load(input) * factor); });
}

// What all the tiles of a head need of one row.
struct alignas(CacheLine) DeltaInputs {
  float key[MaxKeySize], query[MaxKeySize];
  DeltaGates gates;
};

template <class F, int C>
TS_INLINE void deltaRow(const Delta& op, const RecurrentRow& row, const DeltaInputs& inputs, int vector,
                        const float* before, float* after) {
  const int size = op.keySize;
  const DeltaGates gates = inputs.gates;
  F sums[1][C], changes[C];
  const float* keys = inputs.key;
  forEachSum(sums, [](F& sum, int, int) { sum = F(0); });
  accumulate(sums, &keys, 0, Vectors<float>{before, C * Lanes, Lanes}, size);
  forEachSum(sums, [&](F& sum, int, int c) {
    changes[c] = deltaChange(columnsOf<F>(vector + c, op.valueSize).load(row.value), sum, gates);
    sum = F(0);
  });
  for (int i = 0; i < size; i++) {
    const F key(inputs.key[i]), query(inputs.query[i]);
    forEachSum(sums, [&](F& sum, int, int c) {
      const F state = deltaUpdate(F::load(before + (i * C + c) * Lanes), key, changes[c], F(gates.decay));
      store(after + (i * C + c) * Lanes, state);
      sum = fma(query, state, sum);
    });
  }
  if (!row.output) return;
  forEachSum(sums, [&](F& sum, int, int c) { columnsOf<F>(vector + c, op.valueSize).put(row.output, sum); });
}

template <class V>
__attribute__((flatten)) void delta(const Delta& op, const RecurrentHead& head, float rate, float bias) {
  using F = typename V::F;
  const auto inputs = std::make_unique_for_overwrite<DeltaInputs[]>(head.rows.size());
  for (size_t index = 0; index < head.rows.size(); index++) {
    const RecurrentRow& row = head.rows[index];
    rescale<F>(row.key, op.keySize, inputs[index].key, [&](float squares) { return unitFactor(squares, op.epsilon); });
    rescale<F>(row.query, op.keySize, inputs[index].query,
               [&](float squares) { return queryFactor(squares, op.epsilon, op.keySize); });
    inputs[index].gates = deltaGates(row.alpha, row.beta, rate, bias);
  }
  constexpr int Columns = FloatColumns<V, 3>;
  alignas(CacheLine) float scratch[MaxKeySize * Columns * Lanes];
  forEachTile<Columns>(0, ceilDiv(op.valueSize, Lanes), [&]<int C>(int vector) {
    const auto advance = [&](const RecurrentRow& row, const float* before, float* after) {
      deltaRow<F, C>(op, row, inputs[&row - head.rows.data()], vector, before, after);
    };
    advanceRows(head, size_t(vector) * op.keySize * Lanes, op.keySize * C * Lanes, scratch, advance);
  });
}

template <class F, int C>
TS_INLINE void mambaRow(const Mamba& op, const RecurrentRow& row, DeltaGates gates, float skip, int vector,
                        const float* before, float* after) {
  F sums[1][C], changes[C];
  const auto valueOf = [&](int c) { return columnsOf<F>(vector + c, op.valueSize).load(row.value); };
  forEachSum(sums, [&](F& sum, int, int c) {
    changes[c] = valueOf(c) * F(gates.strength);
    sum = F(0);
  });
  const float *keys = row.key, *queries = row.query;
  for (int i = 0, size = op.keySize; i < size; i++) {
    const F key(keys[i]), query(queries[i]);
    forEachSum(sums, [&](F& sum, int, int c) {
      const F state = deltaUpdate(F::load(before + (i * C + c) * Lanes), key, changes[c], F(gates.decay));
      store(after + (i * C + c) * Lanes, state);
      sum = fma(query, state, sum);
    });
  }
  if (!row.output) return;
  forEachSum(sums, [&](F& sum, int, int c) {
    columnsOf<F>(vector + c, op.valueSize).put(row.output, fma(F(skip), valueOf(c), sum));
  });
}

template <class V>
__attribute__((flatten)) void mamba(const Mamba& op, const RecurrentHead& head, float rate, float bias, float skip) {
  const auto gates = std::make_unique_for_overwrite<DeltaGates[]>(head.rows.size());
  for (size_t index = 0; index < head.rows.size(); index++)
    gates[index] = mambaGates(head.rows[index].alpha, rate, bias);
  constexpr int Columns = FloatColumns<V, 3>;
  alignas(CacheLine) float scratch[MaxKeySize * Columns * Lanes];
  forEachTile<Columns>(0, ceilDiv(op.valueSize, Lanes), [&]<int C>(int vector) {
    const auto advance = [&](const RecurrentRow& row, const float* before, float* after) {
      mambaRow<typename V::F, C>(op, row, gates[&row - head.rows.data()], skip, vector, before, after);
    };
    advanceRows(head, size_t(vector) * op.keySize * Lanes, op.keySize * C * Lanes, scratch, advance);
  });
}

// One piece of the keys: `count` of them, from `first`.
template <class F, int C>
TS_INLINE void hebbianRow(const Hebbian& op, const RecurrentRow& row, float decay, int vector, int first, int count,
                          const float* before, float* after) {
  F sums[1][C], values[C];
  forEachSum(sums, [&](F& sum, int, int c) {
    values[c] = columnsOf<F>(vector + c, op.valueSize).load(row.value);
    sum = F(0);
  });
  for (int i = 0; i < count; i++) {
    const F key(row.key[first + i]);
    forEachSum(sums, [&](F& sum, int, int c) {
      const F state = F::load(before + (i * C + c) * Lanes);
      sum = fma(key, state, sum);
      store(after + (i * C + c) * Lanes, hebbianUpdate(state, key, values[c], F(decay)));
    });
  }
  if (!row.output) return;
  forEachSum(sums, [&](F& sum, int, int c) {
    const Slice<F> slice = columnsOf<F>(vector + c, op.valueSize);
    slice.put(row.output, (first == 0 ? F(0) : slice.load(row.output)) + sum);
  });
}

template <class V>
__attribute__((flatten)) void hebbian(const Hebbian& op, const RecurrentHead& head, float decay, int first, int end) {
  constexpr int Columns = std::min(2, FloatColumns<V, 3>);
  alignas(CacheLine) float scratch[PieceInputs * Columns * Lanes];
  forEachTile<Columns>(first, end, [&]<int C>(int vector) {
    for (int key = 0; key < op.keySize; key += PieceInputs) {
      const int count = std::min(PieceInputs, op.keySize - key);
      const auto advance = [&](const RecurrentRow& row, const float* before, float* after) {
        hebbianRow<typename V::F, C>(op, row, decay, vector, key, count, before, after);
      };
      advanceRows(head, (size_t(vector) * op.keySize + key * C) * Lanes, count * C * Lanes, scratch, advance);
    }
  });
}

}  // namespace tokenstep::cpu
