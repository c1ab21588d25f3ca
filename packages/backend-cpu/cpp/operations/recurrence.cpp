#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

// The input rows of a chunk, after the `count` rows before them, for an operation whose memory is those rows.
class RecentRows {
 public:
  RecentRows(const Context& context, const ChunkMemory& chunk, const StatePlace& place, std::optional<BufferId> input)
      : chunk_(chunk),
        place_(place),
        count_(place.memory / place.journalRow),
        zeros_(chunk.from ? 0 : place.journalRow) {
    for (size_t row = 0; row < count_; row++)
      rows.push_back(chunk.from ? chunk.from + place.offset + (chunk.replay + row) * place.journalRow : zeros_.data());
    if (!input) return;
    for (int row : chunk.rows) rows.push_back(context.workspace.buffer(*input)[row]);
  }

  // Writes columns `first` to `end` of the chunk's new state.
  void keep(size_t first, size_t end) const {
    float* to = chunk_.to + place_.offset;
    for (size_t row = chunk_.journal ? 0 : rows.size() - count_; row < rows.size(); row++, to += place_.journalRow)
      std::copy(rows[row] + first, rows[row] + end, to + first);
  }

  std::vector<const float*> rows;

 private:
  const ChunkMemory& chunk_;
  const StatePlace& place_;
  size_t count_;
  std::vector<float> zeros_;
};

// An operation that keeps a matrix for each head, and journals N input buffers.
template <size_t N>
struct MatrixRecurrence {
  using Inputs = std::array<const float*, N>;

  const Context& context;
  const StatePlace& place;
  std::array<BufferId, N> inputs;
  BufferId output;
  int heads;

  void writeJournals() const {
    const std::vector<ChunkMemory>& chunks = context.workspace.chunks;
    context.pool.forEach(int(chunks.size()), [&](int index) {
      if (!chunks[index].journal) return;
      float* to = chunks[index].to + place.journal(0);
      for (int row : chunks[index].rows) {
        for (BufferId input : inputs) to = std::copy_n(context.workspace.buffer(input)[row], context.width(input), to);
      }
    });
  }

  // The rows that a chunk replays and then its own, each as `rowOf(inputs, output)` gives it.
  std::vector<RecurrentRow> rowsOf(const ChunkMemory& chunk, int head, const auto& rowOf) const {
    std::vector<RecurrentRow> rows;
    Inputs values;
    for (int row = 0; row < chunk.replay; row++) {
      values[0] = chunk.from + place.journal(row);
      for (size_t input = 1; input < N; input++) values[input] = values[input - 1] + context.width(inputs[input - 1]);
      rows.push_back(rowOf(values, nullptr));
    }
    for (int row : chunk.rows) {
      for (size_t input = 0; input < N; input++) values[input] = context.workspace.buffer(inputs[input])[row];
      rows.push_back(rowOf(values, context.workspace.buffer(output)[row] + head * (context.width(output) / heads)));
    }
    return rows;
  }

  RecurrentHead headOf(const ChunkMemory& chunk, int head, std::span<const RecurrentRow> rows) const {
    const size_t offset = place.offset + place.memory / heads * head;
    return {chunk.from ? chunk.from + offset : nullptr, chunk.to + offset, rows,
            chunk.journal ? chunk.replay : int(rows.size())};
  }
};

}  // namespace

void execute(const Context& context, const Convolve& op) {
  const int width = context.width(op.input), runs = ceilDiv(width, ConvolvedChannels);
  context.pool.forEach(int(context.workspace.chunks.size()) * runs, [&](int task) {
    const ChunkMemory& chunk = context.workspace.chunks[task / runs];
    const int first = task % runs * ConvolvedChannels, end = std::min(width, first + ConvolvedChannels);
    const RecentRows recent(context, chunk, op.state, op.input);
    std::vector<float*> outputs;
    for (int row : chunk.rows) outputs.push_back(context.workspace.buffer(op.output)[row]);
    context.kernels.convolve(op, context.weights.vector(op.taps), context.weights.vector(op.bias), recent.rows.data(),
                             outputs, first, end);
    recent.keep(first, end);
  });
}

void execute(const Context& context, const Delay& op) {
  for (const ChunkMemory& chunk : context.workspace.chunks) {
    const RecentRows recent(context, chunk, op.state, op.input);
    for (size_t row = 0; op.output && row < chunk.rows.size(); row++)
      std::copy_n(recent.rows[row], op.state.memory, context.workspace.buffer(*op.output)[chunk.rows[row]]);
    if (op.input) recent.keep(0, op.state.memory);
  }
}

void execute(const Context& context, const Delta& op) {
  const MatrixRecurrence<3> recurrence{context, op.state, {op.input, op.alpha, op.beta}, op.output, op.valueHeads};
  const float *rates = context.weights.vector(op.rate), *biases = context.weights.vector(op.bias);
  const int keys = op.keyHeads * op.keySize;
  recurrence.writeJournals();
  context.pool.forEach(int(context.workspace.chunks.size()) * op.valueHeads, [&](int task) {
    const ChunkMemory& chunk = context.workspace.chunks[task / op.valueHeads];
    const int head = task % op.valueHeads;
    const auto rows = recurrence.rowsOf(chunk, head, [&](const auto& inputs, float* output) {
      const float *query = inputs[0] + keyHeadOf(op, head) * op.keySize,
                  *value = inputs[0] + 2 * keys + head * op.valueSize;
      return RecurrentRow{query, query + keys, value, inputs[1][head], inputs[2][head], output};
    });
    context.kernels.delta(op, recurrence.headOf(chunk, head, rows), rates[head], biases[head]);
  });
}

void execute(const Context& context, const Mamba& op) {
  const MatrixRecurrence<2> recurrence{context, op.state, {op.input, op.step}, op.output, op.heads};
  const Weights& weights = context.weights;
  recurrence.writeJournals();
  context.pool.forEach(int(context.workspace.chunks.size()) * op.heads, [&](int task) {
    const ChunkMemory& chunk = context.workspace.chunks[task / op.heads];
    const int head = task % op.heads;
    const auto rows = recurrence.rowsOf(chunk, head, [&](const auto& inputs, float* output) {
      const float* key = inputs[0] + keyStart(op, head);
      return RecurrentRow{
          key + op.groups * op.keySize, key, inputs[0] + head * op.valueSize, inputs[1][head], 0, output};
    });
    context.kernels.mamba(op, recurrence.headOf(chunk, head, rows), weights.vector(op.rate)[head],
                          weights.vector(op.bias)[head], weights.vector(op.skip)[head]);
  });
}

void execute(const Context& context, const Hebbian& op) {
  // The same in every batch, since it decides where the tiles of a state lie.
  constexpr int VectorsPerTask = 2;
  const MatrixRecurrence<2> recurrence{context, op.state, {op.key, op.value}, op.output, op.heads};
  const int vectors = ceilDiv(op.valueSize, Lanes), runs = ceilDiv(vectors, VectorsPerTask);
  recurrence.writeJournals();
  context.pool.forEach(int(context.workspace.chunks.size()) * op.heads * runs, [&](int task) {
    const ChunkMemory& chunk = context.workspace.chunks[task / runs / op.heads];
    const int head = task / runs % op.heads, first = task % runs * VectorsPerTask;
    const auto rows = recurrence.rowsOf(chunk, head, [&](const auto& inputs, float* output) {
      return RecurrentRow{nullptr, inputs[0] + head * op.keySize, inputs[1], 0, 0, output};
    });
    context.kernels.hebbian(op, recurrence.headOf(chunk, head, rows), context.weights.vector(op.decay)[head], first,
                            std::min(vectors, first + VectorsPerTask));
  });
}

}  // namespace tokenstep::cpu
