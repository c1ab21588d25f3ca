#include "kernels/repeat.h"
#include "kernels/scan.h"
#include "operations/operations.h"

namespace tokenstep::cuda {

size_t scanScratchBytes(const Plan& plan, int width) {
  return size_t(plan.batchRows) * ceilDiv(width, PieceInputs) * (sizeof(Rank) + sizeof(PieceSums));
}

void scanRows(const Context& context, BufferId id) {
  if (!context.shape.scans) return;
  const Buffer logits = context.buffer(id);
  const int pieces = ceilDiv(logits.width, PieceInputs);
  const DeviceMemory& scratch = context.workspace.scratch;
  PieceSums* sums = context.shape.sums ? scratch.at<PieceSums>(sizeof(Rank) * pieces * context.rows) : nullptr;
  const ScanArguments arguments{context.deviceRows(), logits, pieces, scratch.at<Rank>(), sums};
  const auto shape = [&](int threadsPerPiece) {
    return LaunchShape{dim3(ceilDiv(pieces * threadsPerPiece, ScanThreads), context.rows), ScanThreads};
  };
  context.stream.launch(rankPieces, shape(Warp), arguments);
  if (sums) context.stream.launch(sumPieces, shape(Lanes), arguments);
  context.stream.launch(finishScans, {context.rows, 2 * Warp}, arguments);
  if (!context.shape.repeats) return;
  context.stream.launch(advanceRows, {1, std::min(RepeatThreads, int(context.rows) * Warp)},
                        {context.shape.header, context.deviceRows(),
                         context.shape.chunks ? context.deviceChunks() : nullptr, int(context.rows)});
}

}  // namespace tokenstep::cuda
