#include <utility>

#include "kernels/group_by_slab.h"
#include "kernels/row_matmul.h"
#include "operations/matmul_kernels.h"
#include "operations/norm_settings.h"

namespace tokenstep::cuda {
namespace {

using Family = MatmulMethod::Family;

// With more rows than this, tiles are quicker.
constexpr int MostFewRows = 16;

// Staged tiles ask for this many bytes of weights ahead, all blocks together. That leaves most of L2 to the inputs.
constexpr int TileAheadBytes = 12 << 20, MostPiecesAhead = 64;

constexpr auto IsFloat = AllFormats::table([]<class Format>(Format) { return FloatFormat<Format>; });

int inputsPerRow(const Matmul& op) { return op.sharesInput ? 1 : op.segments; }

// Where things start in the scratch, after the inputs for float weights.
struct Scratch {
  Scratch(const Plan& plan, const Matmul& op) {
    const int inputs = inputsPerRow(op);
    const size_t pieces = size_t(plan.batchRows) * inputs * ceilDiv(plan.bufferWidths[op.input] / inputs, PieceInputs);
    quantized = pieces * sizeof(FloatPiece);
    counts = quantized + pieces * sizeof(QuantizedPiece);
    members = counts + sizeof(int) * op.slabs;
    end = gates = members + sizeof(int) * op.slabs * BatchRows;
    for (const Product& product : op.products) {
      if (product.gate)
        end = std::max(end, gates + sizeof(float) * plan.batchRows * strideOf(plan.bufferWidths[product.output]));
    }
  }

  size_t quantized, counts, members, gates, end;
};

// Gathers the products of one matmul into as few launches as their formats allow.
class Launcher {
 public:
  // `wanted` may be null, and is passed over for a format that it does not suit.
  Launcher(const Context& context, const Matmul& op, const Norm* norm, const MatmulMethod* wanted)
      : context_(context), wanted_(wanted), memory_(context.workspace.scratch), scratch_(context.plan, op) {
    const Segments input = Segments::of(context.buffer(op.input), inputsPerRow(op));
    pending_.input = {norm ? Segments::of(context.buffer(norm->input), 1) : input, normSettings(context, norm), input,
                      ceilDiv(input.width, PieceInputs)};
    pending_.slabbing = {op.slabs, op.segments, op.choices ? context.buffer(*op.choices) : Buffer{},
                         memory_.at<int>(scratch_.counts), memory_.at<int>(scratch_.members)};
    pending_.sharers = op.segments / inputsPerRow(op);
    pending_.rows = int(context.rows) * op.segments;
    pending_.header = context.shape.header;
    pending_.prefetching = context.tuning->prefetching;
  }

  void add(const Product& product) {
    const Weights& weights = context_.weights;
    const int format = formatOf(product.weight);
    const Segments output = Segments::of(context_.buffer(product.output), pending_.slabbing.segments);
    DeviceProduct next = plain(product.weight, product.scales, output);
    next.bias = weights.vector(product.bias), next.activation = product.activation, next.add = product.add;
    if (!product.gate) return append(next, format);
    flush();
    if (formatOf(*product.gate) == format) {
      next.gateWeights = weights.matrix(*product.gate);
      next.gateScales = weights.vector(product.gateScales);
    } else {
      next.gates = output;
      next.gates.values = memory_.at<float>(scratch_.gates);
      append(plain(*product.gate, product.gateScales, next.gates), formatOf(*product.gate));
      flush();
    }
    append(next, format);
    isClosed_ = true;
  }

  // Writes a weight's sums as they are.
  void addPlain(WeightId weight, std::optional<WeightId> scales, Buffer sums) {
    append(plain(weight, scales, Segments::of(sums, 1)), formatOf(weight));
  }

  // `next` is the matmul that follows, if that is known.
  void flush(const Matmul* next = nullptr) {
    if (pending_.productCount == 0) return;
    const auto [family, tiling] = methodFor(pending_.format);
    pending_.upcoming = upcoming(next);
    if (family != Family::OneRow) {
      IsFloat[pending_.format] ? prepare<FloatPiece>(0, hasFloats_)
                               : prepare<QuantizedPiece>(scratch_.quantized, hasQuantized_);
    }
    const bool isTiled = family == Family::Tiles || family == Family::StagedTiles;
    isTiled ? launchTiles({family, tiling}) : launchRows(family == Family::OneRow);
    pending_.productCount = 0, isClosed_ = false;
    // The first launch has written the norm's result.
    pending_.input = {pending_.input.normed, {}, pending_.input.normed, pending_.input.pieces};
  }

  bool suits(const MatmulMethod& method, WeightId weight) const { return suitsFormat(method, formatOf(weight)); }

 private:
  int formatOf(WeightId weight) const { return context_.plan.weights[weight].loaded->id; }

  UpcomingMatrix upcoming(const Matmul* op) const {
    if (!op || op->slabs > 1) return {};
    const WeightId id = op->products[0].weight;
    const Weight& weight = context_.plan.weights[id];
    if (weight.isOffloaded()) return {};
    return {context_.weights.matrix(id), ceilDiv(weight.rows, PanelRows), panelShape(formatOf(id), weight.columns)};
  }

  DeviceProduct plain(WeightId weight, std::optional<WeightId> scales, Segments sums) const {
    DeviceProduct product{};
    product.weights = context_.weights.matrix(weight), product.scales = context_.weights.vector(scales);
    product.output = sums;
    return product;
  }

  void append(const DeviceProduct& product, int format) {
    if (isClosed_ || format != pending_.format || pending_.productCount == MatmulArguments::MaxProducts) flush();
    pending_.format = format;
    pending_.panel = panelOf(format);
    pending_.products[pending_.productCount++] = product;
  }

  PanelShape panelOf(int format) const { return panelShape(format, pending_.input.buffer.width); }

  // The shared memory of row_matmul.h: for its own input, and for the sums of one row of a panel.
  size_t inputBytes(int format) const {
    return pending_.input.pieces * (IsFloat[format] ? sizeof(FloatPiece) : sizeof(QuantizedPiece));
  }
  size_t sumBytes(bool isGated) const { return sizeof(float) * PanelRows * pending_.input.pieces * (isGated ? 2 : 1); }

  bool suitsFormat(const MatmulMethod& method, int format) const {
    const int slabs = pending_.slabbing.slabs, rows = pending_.rows;
    switch (method.family) {
      case Family::OneRow:
        // Rows have little to gain from sharing a slab until there are several for each.
        return rows <= (slabs > 1 ? 2 * slabs : 1) &&
               inputBytes(format) + std::max(sumBytes(true), NormScratch::bytes(pending_.input.norm)) <= MaxSharedBytes;
      case Family::FewRows:
        return slabs == 1 && rows <= MostFewRows && sumBytes(true) <= MaxSharedBytes;
      case Family::StagedTiles:
        return !IsFloat[format] && stagedTileKernel(format, method.tiling).sharedBytes <= context_.limits.sharedBytes;
      default:
        return true;
    }
  }

  MatmulMethod methodFor(int format) const {
    if (wanted_ && suitsFormat(*wanted_, format)) return *wanted_;
    if (suitsFormat({Family::OneRow}, format)) return {Family::OneRow};
    if (suitsFormat({Family::FewRows}, format)) return {Family::FewRows};
    return {Family::Tiles};
  }

  template <class Piece>
  void prepare(size_t offset, bool& isDone) {
    Piece* pieces = memory_.at<Piece>(offset);
    pending_.prepared = pieces;
    if (std::exchange(isDone, true)) return;
    const LaunchShape shape{pending_.rows / pending_.sharers, PrepareThreads, NormScratch::bytes(pending_.input.norm)};
    context_.stream.launch(prepareRows<Piece>, shape, {pending_.input, pieces});
  }

  void numberUnits(int outputsPerUnit) {
    pending_.units = 0;
    for (DeviceProduct& product : std::span(pending_.products, pending_.productCount)) {
      product.firstUnit = pending_.units;
      pending_.units += ceilDiv(product.output.width, outputsPerUnit);
    }
  }

  // A block for each multiprocessor, or a multiple of that if the sums of so many panels would not fit.
  void launchRows(bool isAlone) {
    numberUnits(PanelRows);
    const size_t own = isAlone ? inputBytes(pending_.format) : 0, rowBytes = sumBytes(pending_.products[0].gateWeights);
    pending_.rowsPerBlock =
        isAlone ? 1 : ceilDiv(pending_.rows, ceilDiv(pending_.rows, int(MaxSharedBytes / rowBytes)));
    const int runs = ceilDiv(pending_.rows, pending_.rowsPerBlock);
    const size_t panelBytes = pending_.rowsPerBlock * rowBytes;
    const int mostPanels = int((MaxSharedBytes - own) / panelBytes);
    const int wave = std::max(1, context_.limits.multiprocessors / runs);
    const int blocks = std::min(pending_.units, roundUp(ceilDiv(pending_.units, mostPanels), wave));
    const size_t rest =
        std::max(ceilDiv(pending_.units, blocks) * panelBytes, isAlone ? NormScratch::bytes(pending_.input.norm) : 0);
    context_.stream.launch(isAlone ? oneRowKernel(pending_.format) : fewRowsKernel(IsFloat[pending_.format]),
                           {dim3(blocks, runs), isAlone ? OneRowThreads : FewRowsThreads, own + rest}, pending_);
  }

  void launchTiles(const MatmulMethod& method) {
    const TileKernel tile =
        method.family == Family::Tiles ? tileKernel(pending_.format) : stagedTileKernel(pending_.format, method.tiling);
    numberUnits(tile.panels * PanelRows / (pending_.products[0].gateWeights ? 2 : 1));
    pending_.tiling = method.tiling;
    const int wave = std::min(pending_.units, context_.limits.multiprocessors);
    pending_.piecesAhead = std::min(TileAheadBytes / (wave * tile.panels * pending_.panel.pieceBytes), MostPiecesAhead);
    const int slabs = pending_.slabbing.slabs;
    if (slabs > 1 && !std::exchange(isGrouped_, true)) context_.stream.launch(groupBySlab, {1, GroupThreads}, pending_);
    const dim3 blocks(pending_.units * ceilDiv(int(context_.rows), tile.rows), slabs);
    context_.stream.launch(tile.kernel, {blocks, tile.threads, tile.sharedBytes}, pending_);
  }

  const Context& context_;
  const MatmulMethod* wanted_;
  const DeviceMemory& memory_;
  Scratch scratch_;
  MatmulArguments pending_{};
  bool hasFloats_ = false, hasQuantized_ = false, isGrouped_ = false;
  bool isClosed_ = false;  // a product with a gate shares no launch
};

}  // namespace

size_t scratchBytes(const Plan& plan, const Matmul& op) { return Scratch(plan, op).end; }

void execute(const Context& context, const Matmul& op, const Fused& fused) {
  Launcher launcher(context, op, fused.inputNorm, context.tuning->methodFor(op, int(context.rows)));
  for (const Product& product : op.products) {
    if (op.slabs > 1 || !isAdapted(context, product)) {
      launcher.add(product);
      continue;
    }
    launcher.addPlain(product.weight, product.scales, plainSums(context, product, false));
    if (product.gate) launcher.addPlain(*product.gate, product.gateScales, plainSums(context, product, true));
    launcher.flush();
    finishAdapted(context, op, product);
  }
  launcher.flush(fused.nextMatmul);
}

bool multiplyBy(const MatmulMethod& method, const Context& context, const Matmul& op) {
  Launcher launcher(context, op, nullptr, &method);
  if (!std::ranges::all_of(op.products, [&](const Product& each) { return launcher.suits(method, each.weight); }))
    return false;
  for (const Product& product : op.products) launcher.add(product);
  launcher.flush();
  return true;
}

}  // namespace tokenstep::cuda
