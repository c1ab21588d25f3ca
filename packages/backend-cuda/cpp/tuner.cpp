#include "tuner.h"

#include <sstream>

#include "race.h"
#include "recipe/order.h"

namespace tokenstep::cuda {
namespace {

using Family = MatmulMethod::Family;

constexpr size_t LeastMatmulBytes = 256 << 10;
constexpr int LeastQueryWidth = 512;
constexpr int AttentionDepth = 1024;

// The plain choices come first, in the order in which the launcher tries them.
std::vector<MatmulMethod> allMethods() {
  std::vector<MatmulMethod> methods{{Family::OneRow}, {Family::FewRows}, {Family::Tiles}};
  for (const Tiling& tiling : Tilings) methods.push_back({Family::StagedTiles, tiling});
  return methods;
}

template <class Op>
std::vector<const Op*> allOf(const Plan& plan) {
  std::vector<const Op*> ops;
  for (const auto& [name, entry] : plan.entries) {
    for (const Operation& operation : entry.operations) {
      if (const auto* op = std::get_if<Op>(&operation)) ops.push_back(op);
    }
  }
  return ops;
}

std::string join(const auto&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

std::string nameOf(const MatmulMethod& method) {
  constexpr const char* Names[] = {"One row", "Few rows", "Tiles of 64 by 64"};
  if (method.family != Family::StagedTiles) return Names[int(method.family)];
  const Tiling& t = method.tiling;
  return join("Staged ", t.warpRows, "-", t.outputWarps, "-", t.rowWarps, "-", t.pieceWarps, "-", t.stages);
}

std::vector<const Weight*> weightsOf(const Plan& plan, const Matmul& op) {
  std::vector<const Weight*> weights;
  for (const Product& product : op.products) {
    weights.push_back(&plan.weights[product.weight]);
    if (product.gate) weights.push_back(&plan.weights[*product.gate]);
  }
  return weights;
}

// The same for matmuls that take the same time.
std::string describe(const Plan& plan, const Matmul& op) {
  std::string text = op.slabs > 1 ? join(op.segments, " of ", op.slabs, " slabs: ") : "";
  for (const Weight* weight : weightsOf(plan, op))
    text += join(weight->loaded->name, " ", weight->slabRows(), " by ", weight->columns, "; ");
  return text;
}

// Tiles that would be mostly empty, or read the weights many times over, cannot win.
bool isPromising(const MatmulMethod& method, int rowsPerSlab) {
  const int rows = method.tiling.rows();
  return method.family != Family::StagedTiles ||
         (rows <= std::max(8, 2 * rowsPerSlab) && 4 * rows >= std::min(rowsPerSlab, 128));
}

class Tuner {
 public:
  explicit Tuner(const Context& context)
      : plan_(context.plan), stream_(context.stream), context_(context), races_(stream_) {
    stream_.fill(batch_.device.at(), 0, sizeof(BatchHeader));
    context_.shape.header = batch_.device.at<BatchHeader>();
    context_.tuning = &tuning_;
  }

  // One row matters most, and few rows take least time, so those go first.
  Tuning run() {
    std::map<std::string, std::vector<const Matmul*>> matmuls;
    for (const Matmul* op : allOf<Matmul>(plan_)) {
      if (isWorthTiming(*op)) matmuls[describe(plan_, *op)].push_back(op);
    }
    if (matmuls.empty()) return {};
    for (BufferId id = 0; id < BufferId(plan_.bufferWidths.size()); id++)
      fillWithNoise(stream_, context_.buffer(id), plan_.batchRows);
    choosePrefetching();
    for (int rows = 2; rows <= BatchRows; rows *= 2) {
      for (const auto& [name, ops] : matmuls) chooseMethod(name, ops, rows);
    }
    chooseAttention();
    stream_.wait();
    return tuning_;
  }

 private:
  bool isWorthTiming(const Matmul& op) const {
    size_t bytes = 0;
    for (const Weight* weight : weightsOf(plan_, op)) {
      if (weight->isOffloaded()) return false;
      bytes += weight->rows * weight->loaded->rowBytes(weight->columns);
    }
    return bytes >= LeastMatmulBytes || races_.isThorough();
  }

  // On the plain matmuls of a whole step, since one asks for the weights of the next.
  void choosePrefetching() {
    context_.rows = 1;
    Course course{"A step", 1, {}, {}};
    for (const Prefetching& each : Prefetchings) {
      const std::string name =
          join("Prefetch ", each.aheadBytes >> 10, "-", each.keepsAhead, "-", each.upcomingBytes >> 10);
      course.contestants.push_back({name, [&](int) { return tuning_.prefetching = each, launchStep(), true; }});
    }
    tuning_.prefetching = Prefetchings[races_.winner(course).value_or(0)];
  }

  void launchStep() const {
    for (const auto& [name, entry] : plan_.entries) {
      for (const Fused& fused : entry.isMain ? fuse(plan_, entry) : std::vector<Fused>{}) {
        const auto* op = std::get_if<Matmul>(&entry.operations[fused.index]);
        if (op && op->slabs == 1 && isWorthTiming(*op)) execute(context_, *op, fused);
      }
    }
  }

  // The matmuls take turns, so that their weights come from memory and not from L2.
  void chooseMethod(const std::string& name, const std::vector<const Matmul*>& ops, int rows) {
    const Matmul& first = *ops[0];
    context_.rows = rows;
    Course course{name, rows, {}, {}};
    for (const Product& product : first.products) course.outputs.push_back(context_.buffer(product.output));
    fillWithNoise(stream_, context_.buffer(first.input), rows);
    std::vector<MatmulMethod> methods = allMethods();
    std::erase_if(methods,
                  [&](const auto& each) { return !isPromising(each, ceilDiv(rows * first.segments, first.slabs)); });
    for (const MatmulMethod& method : methods) {
      course.contestants.push_back(
          {nameOf(method), [&](int turn) { return multiplyBy(method, context_, *ops[turn % ops.size()]); }});
    }
    std::set<BufferId> spread;
    for (const Matmul* op : ops) {
      if (op->choices && spread.insert(*op->choices).second) spreadChoices(*op);
    }
    const std::optional<size_t> winner = races_.winner(course);
    if (!winner) return;
    for (const Matmul* op : ops) tuning_.methods[op][rows < BatchRows ? rows : INT32_MAX] = methods[*winner];
  }

  // Rows take the slabs in turn, so that a row's are distinct and all are used alike.
  void spreadChoices(const Matmul& op) {
    const Buffer choices = context_.buffer(*op.choices);
    const PinnedMemory staging(sizeof(float) * choices.stride * context_.rows);
    for (int index = 0; index < int(context_.rows) * choices.stride; index++)
      staging.at<float>()[index] = float((index / choices.stride * op.segments + index % choices.stride) % op.slabs);
    stream_.copy(choices.values, staging.at(), staging.size(), cudaMemcpyHostToDevice);
    stream_.wait();
  }

  void chooseAttention() {
    std::map<std::string, std::vector<const Attention*>> kinds;
    for (const Attention* op : allOf<Attention>(plan_)) {
      const CachePlace& place = context_.cache(op->cache);
      const int width = plan_.bufferWidths[op->query];
      if (op->output && !op->seesBlock && (width >= LeastQueryWidth || races_.isThorough()))
        kinds[join("Attention: ", width / place.size, " on ", place.heads, " heads of ", place.size, " and ",
                   place.valueSize, ", to ", std::min(op->window, AttentionDepth))]
            .push_back(op);
    }
    for (const auto& [name, ops] : kinds) {
      for (int rows = std::min(BatchRows, plan_.batchRows); rows > MostGraphRows && tilesWin(name, *ops[0], rows);
           rows /= 2) {
        for (const Attention* op : ops) tuning_.leastTiledRows[op] = rows * 3 / 4;
      }
    }
  }

  // On one run of rows, whose pages hold only this cache.
  bool tilesWin(const std::string& name, const Attention& op, int rows) {
    CachePlace place = context_.cache(op.cache);
    place.first = place.group = 0, place.groups = 1;
    const int pageWords = int(place.head(place.heads) / 2);
    const DeviceMemory pages(sizeof(float) * pageWords * TrialPages);
    fillWithNoise(stream_, {pages.at<float>(), pageWords, pageWords}, TrialPages);
    fillWithNoise(stream_, context_.buffer(op.query), rows);
    sendRun(pages, rows);
    Course course{name, rows, {context_.buffer(*op.output)}, {}};
    for (bool isTiled : {false, true}) {
      course.contestants.push_back({isTiled ? "Attention by tiles" : "Attention by rows",
                                    [&, isTiled](int) { return attendBy(isTiled, context_, op, place); }});
    }
    const bool wins = races_.winner(course) == 1;
    stream_.wait();
    return wins;
  }

  void sendRun(const DeviceMemory& pages, int rows) {
    *batch_.host.at<BatchHeader>() = {};
    Row* run = batch_.host.at<Row>(sizeof(BatchHeader));
    for (int row = 0; row < rows; row++) {
      run[row] = {batch_.device.at<Half*>(TableStart),
                  nullptr,
                  0,
                  AttentionDepth - rows + row,
                  int16_t(row),
                  int16_t(rows - row),
                  0,
                  0,
                  0};
    }
    for (int page = 0; page < TrialPages; page++)
      batch_.host.at<Half*>(TableStart)[page] = pages.at<Half>(pages.size() / TrialPages * page);
    stream_.copy(batch_.device.at(), batch_.host.at(), BatchBytes, cudaMemcpyHostToDevice);
    context_.rows = rows, context_.hostCopyOfRows = run, context_.shape.spans = AttentionDepth / SpanTokens;
  }

  static constexpr int TrialPages = AttentionDepth / PageTokens;
  static constexpr size_t TableStart = sizeof(BatchHeader) + BatchRows * sizeof(Row);
  static constexpr size_t BatchBytes = TableStart + TrialPages * sizeof(Half*);

  const Plan& plan_;
  Stream& stream_;
  Context context_;
  Tuning tuning_;
  Staged batch_{BatchBytes};
  Races races_;
};

Tuning withCandidate(const Plan& plan, const char* number) {
  const std::vector<MatmulMethod> methods = allMethods();
  const size_t index = std::strtoul(number, nullptr, 10);
  if (index >= methods.size() || std::to_string(index) != number)
    throw Error("INVALID_ARGUMENT",
                join("TOKENSTEP_CUDA_CANDIDATE must be from 0 to ", methods.size() - 1, ", or not be set."));
  Tuning tuning;
  tuning.prefetching = Prefetchings[index % std::size(Prefetchings)];
  for (const Matmul* op : allOf<Matmul>(plan)) tuning.methods[op] = {{INT32_MAX, methods[index]}};
  for (const Attention* op : allOf<Attention>(plan)) tuning.leastTiledRows[op] = index % 2 ? 1 : INT32_MAX;
  return tuning;
}

}  // namespace

Tuning tune(Context context) {
  const char* candidate = std::getenv("TOKENSTEP_CUDA_CANDIDATE");
  return candidate && *candidate ? withCandidate(context.plan, candidate) : Tuner(context).run();
}

}  // namespace tokenstep::cuda
