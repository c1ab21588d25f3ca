// An indexer's head of a page has another layout than an attention's:
//
//   | the rows' keys: [position][dimension] | a block's key, at its last position: [position][dimension, padded] |
#include "recipe/indexer.h"

#include <numeric>

#include "operations/operations.h"
#include "recipe/route.h"

namespace tokenstep::cpu {
namespace {

// The keys of one row's sequence.
struct IndexKeys {
  IndexKeys(const Context& context, const Indexer& op, int row)
      : head(context.pages[op.cache.group].heads(op.cache.part)[0]),
        pages(context.workspace.pages(context.workspace.rows[row], op.cache.group)),
        position(context.workspace.rows[row].position) {}

  Half* ofRow(int at) const { return pages[at / PageTokens] + head.keys + at % PageTokens * head.keySize; }
  Half* ofBlock(int last) const { return pages[last / PageTokens] + head.values + last % PageTokens * head.paddedSize; }

  const HeadPlace& head;
  Half* const* pages;
  int position;
};

void storeBlockKey(const Context& context, const Indexer& op, const IndexKeys& keys) {
  float means[MaxHeadSize];
  for (int dimension = 0; dimension < op.headSize; dimension++)
    means[dimension] = blockMean(op, keys.position, dimension, [&](int position) { return keys.ofRow(position); });
  const std::vector<float>& frequencies = context.plan.ropeTables[op.table];
  const BlockKey key{
      op, means, context.weights.vector(op.weight), frequencies.data(), int(frequencies.size()), keys.position};
  const float factor = key.factor();
  for (int dimension = 0; dimension < op.headSize; dimension++)
    keys.ofBlock(keys.position)[dimension] = key.at(dimension, factor);
}

void chooseBlocks(const Context& context, const Indexer& op, int row) {
  const IndexKeys keys(context, op, row);
  const int blocks = (keys.position + 1) / op.blockSize;
  std::vector<int> order(std::max(blocks, op.count));
  std::iota(order.begin(), order.end(), 0);
  if (blocks > op.count) {
    const std::span<const float> query(context.workspace.buffer(op.query)[row], context.width(op.query));
    std::vector<float> scores(blocks);
    for (int block = 0; block < blocks; block++)
      scores[block] = context.kernels.scoreBlock(query, keys.ofBlock((block + 1) * op.blockSize - 1), op.headSize);
    const auto isBetter = [&](int a, int b) { return ranksBefore(scores[a], a, scores[b], b); };
    std::ranges::nth_element(order, order.begin() + op.count, isBetter);
    std::sort(order.begin(), order.begin() + op.count);
  }
  std::copy_n(order.begin(), op.count, context.workspace.buffer(*op.output)[row]);
}

}  // namespace

void execute(const Context& context, const Indexer& op) {
  context.forEachRow([&](int row) {
    const IndexKeys keys(context, op, row);
    for (int dimension = 0; dimension < op.headSize; dimension++)
      keys.ofRow(keys.position)[dimension] = toHalf(context.workspace.buffer(op.key)[row][dimension]);
    // A page may be saved, so no part of it may keep what another sequence left there.
    std::fill_n(keys.ofBlock(keys.position), keys.head.paddedSize, Half{});
  });
  context.forEachRow([&](int row) {
    const IndexKeys keys(context, op, row);
    if ((keys.position + 1) % op.blockSize == 0) storeBlockKey(context, op, keys);
  });
  if (op.output) context.pool.forEach(context.rows(), [&](int row) { chooseBlocks(context, op, row); });
}

}  // namespace tokenstep::cpu
