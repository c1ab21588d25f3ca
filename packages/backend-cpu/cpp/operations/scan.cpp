#include <cmath>

#include "operations/operations.h"
#include "recipe/route.h"

namespace tokenstep::cpu {
namespace {

bool isBetter(Candidate a, Candidate b) { return ranksBefore(a.logit, a.token, b.logit, b.token); }

std::vector<Candidate> bestTokens(const Kernels& kernels, const float* logits, int width, int count) {
  std::vector<Candidate> best;  // a heap with the worst on top
  for (int token = 0; token < count; token++) best.push_back({token, logits[token]});
  std::ranges::make_heap(best, isBetter);
  for (int token = count; !std::isnan(best[0].logit); token++) {
    token = kernels.findAbove(logits, token, width, best[0].logit);
    if (token == width) break;
    std::ranges::pop_heap(best, isBetter);
    best.back() = {token, logits[token]};
    std::ranges::push_heap(best, isBetter);
  }
  std::ranges::sort_heap(best, isBetter);
  return best;
}

// What a route with a bias or with groups ranks its experts by.
std::vector<float> routeKeys(const Route& op, const float* scores, const float* bias, int experts) {
  std::vector<float> keys(scores, scores + experts);
  for (int expert = 0; bias && expert < experts; expert++) keys[expert] += bias[expert];
  const int size = experts / op.groups;
  float groupScores[MaxChoices];
  for (int group = 0; group < op.groups; group++) groupScores[group] = groupScore(&keys[group * size], size);
  for (int group = 0; group < op.groups; group++) {
    if (!isGroupChosen(op, groupScores, group)) std::fill_n(&keys[group * size], size, -INFINITY);
  }
  return keys;
}

std::vector<Candidate> bestExperts(const Context& context, const Route& op, const float* scores) {
  const int experts = context.width(op.input);
  std::vector<float> keys;
  if (op.bias || op.groups > 1) keys = routeKeys(op, scores, context.weights.vector(op.bias), experts);
  return bestTokens(context.kernels, keys.empty() ? scores : keys.data(), experts, op.count);
}

// A row changes little from one layer to the next. So what the next layer's router would choose for this layer's input
// is a good guess at what it will choose, and the disk can start on that. More rows than one keep the disk busy anyway.
void guessNextExperts(const Context& context, const Route& op) {
  ExpertCache& cache = context.weights.offloaded.experts;
  const Router* next = cache.routerAfter(op);
  if (!next || context.rows() != 1) return;
  float* scores = context.workspace.buffer(op.input)[0];
  const std::vector<float> own(scores, scores + context.width(op.input));
  execute(context, *next->scores);
  std::vector<int> experts;
  for (const Candidate& best : bestExperts(context, *next->route, scores)) experts.push_back(best.token);
  std::ranges::copy(own, scores);
  cache.expect(*next->firstReader, std::move(experts));
}

}  // namespace

void execute(const Context& context, const Route& op) {
  context.forEachRow([&](int row) {
    const float* scores = context.workspace.buffer(op.input)[row];
    float* choices = context.workspace.buffer(op.choices)[row];
    const std::vector<Candidate> best = bestExperts(context, op, scores);
    for (int rank = 0; rank < op.count; rank++) choices[rank] = float(best[rank].token);
    weighChoices(op, scores, context.width(op.input), choices, context.workspace.buffer(op.output)[row]);
  });
  guessNextExperts(context, op);
}

void scanRows(const Context& context, BufferId logits) {
  context.pool.forEach(context.rows(), [&](int row) {
    RowOutput& output = *context.workspace.rows[row].output;
    const float* values = context.workspace.buffer(logits)[row];
    if (!output.topK) return;
    output.scan.topK = bestTokens(context.kernels, values, context.width(logits), output.topK);
    if (output.sums) context.kernels.sumMass(values, context.width(logits), output.scan);
  });
}

}  // namespace tokenstep::cpu
