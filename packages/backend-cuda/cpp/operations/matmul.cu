#include <utility>

#include "kernels/group_by_slab.h"
#include "kernels/row_matmul.h"
#include "kernels/tile.h"
#include "operations/matmul_kernels.h"
#include "operations/norm_settings.h"

namespace tokenstep::cuda {
namespace {

// With more rows than this, tiles are quicker.
constexpr int MostFewRows = 16;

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

enum class Family { OneRow, FewRows, Tiles };

// Gathers the products of one matmul into as few launches as their formats allow.
class Launcher {
 public:
  Launcher(const Context& context, const Matmul& op, const Norm* norm)
      : context_(context), memory_(context.workspace.scratch), scratch_(context.plan, op) {
    const Segments input = Segments::of(context.buffer(op.input), inputsPerRow(op));
    pending_.input = {norm ? Segments::of(context.buffer(norm->input), 1) : input, normSettings(context, norm), input,
                      ceilDiv(input.width, PieceInputs)};
    pending_.slabbing = {op.slabs, op.segments, op.choices ? context.buffer(*op.choices) : Buffer{},
                         memory_.at<int>(scratch_.counts), memory_.at<int>(scratch_.members)};
    pending_.sharers = op.segments / inputsPerRow(op);
    pending_.rows = int(context.rows) * op.segments;
    pending_.header = context.shape.header;
  }

  void add(const Product& product) {
    const Weights& weights = context_.weights;
    const int format = formatOf(product.weight);
    const Segments output = Segments::of(context_.buffer(product.output), pending_.slabbing.segments);
    DeviceProduct next = plain(product.weight, product.scales, output);
    next.bias = weights.vector(product.bias), next.activation = product.activation, next.add = product.add;
    if (!product.gate) return append(next, format);
    flush();
    if (formatOf(*product.gate) == format && familyFor(format) != Family::Tiles) {
      next.gateWeights = weights.matrix(*product.gate);
      next.gateScales = weights.vector(product.gateScales);
    } else {
      next.gates = output;
      next.gates.values = memory_.at<float>(scratch_.gates);
      append(plain(*product.gate, product.gateScales, next.gates), formatOf(*product.gate));
      flush();
    }
    append(next, format);
    flush();
  }

  // Writes a weight's sums as they are.
  void addPlain(WeightId weight, std::optional<WeightId> scales, Buffer sums) {
    append(plain(weight, scales, Segments::of(sums, 1)), formatOf(weight));
  }

  void flush() {
    if (pending_.productCount == 0) return;
    const Family family = familyFor(pending_.format);
    if (family != Family::OneRow) {
      IsFloat[pending_.format] ? prepare<FloatPiece>(0, hasFloats_)
                               : prepare<QuantizedPiece>(scratch_.quantized, hasQuantized_);
    }
    family == Family::Tiles ? launchTiles() : launchRows(family == Family::OneRow);
    pending_.productCount = 0;
    // The first launch has written the norm's result.
    pending_.input = {pending_.input.normed, {}, pending_.input.normed, pending_.input.pieces};
  }

 private:
  int formatOf(WeightId weight) const { return context_.plan.weights[weight].loaded->id; }

  DeviceProduct plain(WeightId weight, std::optional<WeightId> scales, Segments sums) const {
    DeviceProduct product{};
    product.weights = context_.weights.matrix(weight), product.scales = context_.weights.vector(scales);
    product.output = sums;
    return product;
  }

  void append(const DeviceProduct& product, int format) {
    if (format != pending_.format || pending_.productCount == MatmulArguments::MaxProducts) flush();
    pending_.format = format;
    pending_.pieceBytes = PieceBytes[format];
    pending_.products[pending_.productCount++] = product;
  }

  // The shared memory of row_matmul.h: for its own input, and for the sums of one row of a panel.
  size_t inputBytes(int format) const {
    return pending_.input.pieces * (IsFloat[format] ? sizeof(FloatPiece) : sizeof(QuantizedPiece));
  }
  size_t sumBytes(bool isGated) const { return sizeof(float) * PanelRows * pending_.input.pieces * (isGated ? 2 : 1); }

  Family familyFor(int format) const {
    const int slabs = pending_.slabbing.slabs;
    const bool fitsAlone =
        inputBytes(format) + std::max(sumBytes(true), NormScratch::bytes(pending_.input.norm)) <= MaxSharedBytes;
    // Rows have little to gain from sharing a slab until there are several for each.
    if (slabs > 1) return fitsAlone && pending_.rows <= 2 * slabs ? Family::OneRow : Family::Tiles;
    if (pending_.rows == 1 && fitsAlone) return Family::OneRow;
    return pending_.rows <= MostFewRows && sumBytes(true) <= MaxSharedBytes ? Family::FewRows : Family::Tiles;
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
    const int wave = std::max(1, context_.multiprocessors / runs);
    const int blocks = std::min(pending_.units, roundUp(ceilDiv(pending_.units, mostPanels), wave));
    const size_t rest =
        std::max(ceilDiv(pending_.units, blocks) * panelBytes, isAlone ? NormScratch::bytes(pending_.input.norm) : 0);
    context_.stream.launch(isAlone ? oneRowKernel(pending_.format) : fewRowsKernel(IsFloat[pending_.format]),
                           {dim3(blocks, runs), isAlone ? OneRowThreads : FewRowsThreads, own + rest}, pending_);
  }

  void launchTiles() {
    numberUnits(TileSize);
    const int slabs = pending_.slabbing.slabs;
    if (slabs > 1 && !std::exchange(isGrouped_, true)) context_.stream.launch(groupBySlab, {1, GroupThreads}, pending_);
    const TileKernel tile = tileKernel(pending_.format);
    const dim3 blocks(pending_.units * ceilDiv(int(context_.rows), TileSize), slabs);
    context_.stream.launch(tile.kernel, {blocks, tile.threads, tile.sharedBytes}, pending_);
  }

  const Context& context_;
  const DeviceMemory& memory_;
  Scratch scratch_;
  MatmulArguments pending_{};
  bool hasFloats_ = false, hasQuantized_ = false, isGrouped_ = false;
};

}  // namespace

size_t scratchBytes(const Plan& plan, const Matmul& op) { return Scratch(plan, op).end; }

void execute(const Context& context, const Matmul& op, const Fused& fused) {
  Launcher launcher(context, op, fused.inputNorm);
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
  launcher.flush();
}

}  // namespace tokenstep::cuda
