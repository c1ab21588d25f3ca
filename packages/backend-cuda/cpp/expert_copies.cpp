#include "expert_copies.h"

#include <algorithm>
#include <cstring>

namespace tokenstep::cuda {
namespace {

constexpr size_t StagingBytes = 32 << 20;
static_assert(StagingBytes >= BatchRows * MaxChoices * sizeof(float));

}  // namespace

void ExpertCopies::queue(const Matmul& op, int rows, Work& work) {
  ExpertCache& cache = weights_.offloaded.experts;
  if (cache.weightsOf(op).empty()) return;
  if (staging_.size() == 0) staging_ = PinnedMemory(StagingBytes);
  if (cache.beginsLayer(op)) {
    readChoices(op, rows, work);
    cache.hold(op, rowsOfSlab_, work.weightReads);
  }
  weights_.borrowRoom(cache.weightsOf(op));
  for (int slab = 0; slab < op.slabs; slab++) {
    if (rowsOfSlab_[slab] == 0) continue;
    cache.await(op, slab, work.weightReads);
    for (WeightId id : cache.weightsOf(op)) send(cache.slab(id, slab), weights_.slab(id, slab), work);
  }
}

void ExpertCopies::readChoices(const Matmul& op, int rows, Work& work) {
  rowsOfSlab_.assign(op.slabs, op.choices ? 0 : rows);
  if (!op.choices) return;
  const Buffer choices = workspace_.buffer(*op.choices), staged{staging_.at<float>(), choices.width, choices.stride};
  const size_t bytes = choices.width * sizeof(float);
  for (int row = 0; row < rows; row++) stream_.copy(staged[row], choices[row], bytes, cudaMemcpyDeviceToHost);
  work.fromDevice.bytes += double(rows * bytes);
  wait(work);
  for (int row = 0; row < rows; row++) {
    for (int rank = 0; rank < staged.width; rank++) rowsOfSlab_.at(size_t(staged[row][rank]))++;
  }
}

void ExpertCopies::send(const std::byte* from, std::span<std::byte> to, Work& work) {
  for (size_t done = 0, bytes; done < to.size(); done += bytes, taken_ += bytes) {
    if (taken_ == staging_.size()) wait(work);
    bytes = std::min(to.size() - done, staging_.size() - taken_);
    std::memcpy(staging_.at(taken_), from + done, bytes);
    stream_.copy(to.data() + done, staging_.at(taken_), bytes, cudaMemcpyHostToDevice);
  }
  work.toDevice.bytes += double(to.size());
}

void ExpertCopies::wait(Work& work) {
  stream_.wait();
  work.hostSyncs++;
  taken_ = 0;
}

}  // namespace tokenstep::cuda
