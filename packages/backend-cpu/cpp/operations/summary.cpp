#include "recipe/summary.h"

#include "operations/operations.h"

namespace tokenstep::cpu {
namespace {

// The memory of one sequence, laid out as in a state.
class SummaryMemory {
 public:
  SummaryMemory(const Summary& op, int width, const float* from) : op_(op), width_(width), values_(2 * width) {
    if (!from) return;
    std::copy_n(from, values_.size(), values_.begin());
    std::memcpy(&progress_, from + values_.size(), sizeof progress_);
  }

  void advance(const float* input, float trigger, float* output) {
    float *memory = values_.data(), *sums = memory + width_;
    if (output) std::copy_n(memory, width_, output);
    for (int index = 0; index < width_; index++) sums[index] += input[index];
    if (!progress_.count(op_, trigger)) return;
    const float distance = sumByLanes(
        width_, [&](int index, float sum) { return sum + summaryDistance(op_, memory[index], sums[index]); });
    const float gate = progress_.finish(op_, distance, width_);
    for (int index = 0; index < width_; index++) memory[index] = summaryUpdate(op_, memory[index], sums[index], gate);
    std::fill_n(sums, width_, 0.f);
  }

  void keep(float* to) const { std::memcpy(std::ranges::copy(values_, to).out, &progress_, sizeof progress_); }

 private:
  const Summary& op_;
  const int width_;
  std::vector<float> values_;
  SummaryProgress progress_{};
};

}  // namespace

void execute(const Context& context, const Summary& op) {
  const Workspace& workspace = context.workspace;
  const int width = context.width(op.input);
  context.pool.forEach(int(workspace.chunks.size()), [&](int index) {
    const ChunkMemory& chunk = workspace.chunks[index];
    SummaryMemory memory(op, width, chunk.from ? chunk.from + op.state.offset : nullptr);
    for (int row = 0; row < chunk.replay; row++) {
      const float* input = chunk.from + op.state.journal(row);
      memory.advance(input, input[width], nullptr);
    }
    if (chunk.journal) memory.keep(chunk.to + op.state.offset);
    for (int step = 0; step < int(chunk.rows.size()); step++) {
      const int row = chunk.rows[step];
      const float *input = workspace.buffer(op.input)[row],
                  trigger = op.trigger ? *workspace.buffer(*op.trigger)[row] : 1;
      if (chunk.journal) *std::copy_n(input, width, chunk.to + op.state.journal(step)) = trigger;
      memory.advance(input, trigger, workspace.buffer(op.output)[row]);
    }
    if (!chunk.journal) memory.keep(chunk.to + op.state.offset);
  });
}

}  // namespace tokenstep::cpu
