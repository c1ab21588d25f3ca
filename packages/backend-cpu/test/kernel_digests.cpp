// Runs every kernel of every build that this processor has on the same random inputs, and prints a line for each:
//
//   build  kernel  digest of its results
//
// Arguments name the only builds to run. It needs no Node, so that scripts/check-arm.mjs and check-x86.mjs can run it
// in an emulator.
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <string>

#include "format.h"
#include "isa/choose.h"
#include "panels.h"
#include "recipe/route.h"

namespace tokenstep::cpu {
namespace {

using Row = std::vector<float>;
constexpr Activation Activations[] = {Activation::None, Activation::Silu,      Activation::Gelu,
                                      Activation::Relu, Activation::Sigmoid,   Activation::GeluErf,
                                      Activation::Tanh, Activation::QuickGelu, Activation::ReluSquared};
// Less than a vector, whole vectors, and some with a short last one.
constexpr int Widths[] = {5, 64, 87};

// Which NaN a kernel gives is not defined.
uint32_t bitsOf(float value) { return std::isnan(value) ? 1 : toBits(value); }

// One kernel's inputs and results. The standard fixes what mt19937 gives.
class Trial {
 public:
  uint32_t below(uint32_t limit) { return random_() % limit; }

  Row row(size_t size, float largest = 2) {
    Row values(size);
    for (float& value : values) value = (float(below(1 << 24)) * 0x1p-23f - 1) * largest;
    return values;
  }

  // With the values on which processors like to differ.
  Row awkwardRow(size_t size) {
    constexpr float Awkward[] = {0.0f,  -0.0f,          1e-42f,   -100,      100, 65520,
                                 3e-8f, 1.00048828125f, INFINITY, -INFINITY, NAN};
    Row values = row(size);
    for (size_t index = 0; index < size; index += 3) values[index] = Awkward[below(std::size(Awkward))];
    return values;
  }

  void add(std::span<const float> results) {
    for (float result : results) {
      digest_ = (digest_ ^ bitsOf(result)) * 0x100000001b3;
      digest_ ^= digest_ >> 32;
      balance_ += std::isfinite(result) ? 1 : -1;
    }
  }

  uint64_t digest() const {
    if (balance_ <= 0) throw std::logic_error("Too few results are finite for their digest to show anything");
    return digest_;
  }

 private:
  std::mt19937 random_;
  uint64_t digest_ = 0;
  int64_t balance_ = 0;
};

// Random bytes, drawn again until their weights are small. The first blocks are mostly the extreme codes.
std::vector<uint8_t> randomBlocks(Trial& trial, const Format& format, int count) {
  std::vector<uint8_t> bytes(size_t(count) * format.blockBytes);
  Row weights(format.blockInputs);
  for (int index = 0; index < count; index++) {
    const std::span<uint8_t> block(&bytes[index * format.blockBytes], format.blockBytes);
    constexpr uint8_t Extremes[] = {0, 0xff, 0x80, 0x7f};
    do {
      for (uint8_t& byte : block) byte = index < 8 && trial.below(8) ? Extremes[index % 4] : trial.below(256);
      format.decode(block.data(), format.blockInputs, weights.data());
    } while (!std::ranges::all_of(weights, [](float weight) { return std::abs(weight) < 4096; }));
  }
  return bytes;
}

template <class F>
void multiply(const Kernels& all, Trial& trial) {
  constexpr int Panels = TileOutputs / Lanes, Rows = 69, Columns = 2 * PieceInputs + F::Inputs;
  constexpr int Blocks = Columns / F::Inputs;
  const Format& format = findFormat(F::Name);
  const FormatKernels& kernels = all.formats[format.id];
  std::vector<PanelBlock<F>> panels(Panels * Blocks);
  for (int panel = 0; panel < Panels; panel++) {
    packPanel<F>(randomBlocks(trial, format, Lanes * Blocks).data(), Lanes, Blocks,
                 reinterpret_cast<std::byte*>(&panels[panel * Blocks]));
  }
  std::vector<Row> rows{Row(Columns, 1), Row(Columns, -1), trial.row(Columns, 1e-35f)}, quantized(Rows);
  while (rows.size() < Rows) rows.push_back(rows.size() == 6 ? trial.awkwardRow(Columns) : trial.row(Columns));
  const void* inputs[Rows];
  for (int row = 0; row < Rows; row++) {
    inputs[row] = rows[row].data();
    if (!kernels.quantize) continue;
    quantized[row].resize(kernels.quantizedBytes(Columns) / sizeof(float));
    kernels.quantize(rows[row].data(), Columns, quantized[row].data());
    inputs[row] = quantized[row].data();
  }
  for (int count : {1, 2, 3, 4, 5, 6, 7, 9, 37, Rows}) {
    for (int panelCount : {1 + count % 3, Panels}) {
      const auto product = [&](int tiling) {
        Tile tile = {};
        kernels.multiply(reinterpret_cast<std::byte*>(panels.data()), panelCount, Columns, inputs, count, tile, tiling);
        Row results;
        for (int row = 0; row < count; row++) results.insert(results.end(), tile[row], tile[row] + panelCount * Lanes);
        return results;
      };
      const Row first = product(0);
      trial.add(first);
      // One that differs spoils the digest.
      for (int tiling = 1; tiling < kernels.choices(count); tiling++) {
        const Row other = product(tiling);
        if (!std::ranges::equal(first, other, {}, bitsOf, bitsOf)) trial.add(other);
      }
    }
  }
}

void finishTile(const Kernels& kernels, Trial& trial) {
  for (Activation activation : Activations) {
    for (bool isFull : {false, true}) {
      Tile values, gates;
      std::ranges::copy(trial.awkwardRow(TileOutputs), values[0]);
      std::ranges::copy(trial.row(TileOutputs, 100), gates[0]);
      Row bias = trial.row(60), output = trial.row(60);
      float* outputs = output.data();
      kernels.finishTile(
          {&values, isFull ? &gates : nullptr, isFull ? bias.data() : nullptr, activation, isFull, &outputs, 1, 3, 57});
      trial.add(output);
    }
  }
}

void norm(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    for (bool isFull : {false, true}) {
      Row input = trial.row(size), weight = trial.row(size), bias = trial.row(size), output = trial.row(size);
      const Norm op{
          .kind = isFull ? Norm::Kind::Layer : Norm::Kind::Rms, .epsilon = 1e-5f, .add = isFull, .size = size};
      kernels.norm(op, input.data(), weight.data(), isFull ? bias.data() : nullptr, output.data());
      trial.add(output);
    }
  }
}

void rope(const Kernels& kernels, Trial& trial) {
  for (int pairs : Widths) {
    for (Rope::Pairs pairing : {Rope::Pairs::Halves, Rope::Pairs::Adjacent}) {
      Row row = trial.row(4 * pairs), rotations(2 * pairs);
      for (int pair = 0; pair < pairs; pair++) {
        const Rotation turn = rotation(trial.below(1 << 24) / 100.0);
        rotations[pair] = turn.cos, rotations[pairs + pair] = turn.sin;
      }
      kernels.rope({.headSize = 2 * pairs, .pairs = pairing, .scale = 1.1f}, rotations.data(), pairs, row.data(),
                   4 * pairs);
      trial.add(row);
    }
  }
}

HeadPlace placeOf(int size) { return {0, size_t(size) * PageTokens, size, size, roundUp(size, Lanes)}; }

void storeHead(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const HeadPlace head = placeOf(size);
    std::vector<Half> page((head.keySize + head.paddedSize) * PageTokens);
    for (int slot = 0; slot < PageTokens; slot++) {
      const Row key = trial.awkwardRow(size), value = trial.row(size, 1e-4f);
      kernels.storeHead(head, key.data(), value.data(), page.data(), slot);
    }
    for (Half half : page) trial.add(Row{widen(half)});
  }
}

constexpr int Spans = 3, Positions = Spans * SpanTokens;

std::vector<Half*> randomPages(Trial& trial, const HeadPlace& head, std::vector<Half>& memory) {
  const int stride = head.keySize + head.paddedSize;
  for (float value : trial.row(Positions * stride)) memory.push_back(toHalf(value));
  std::vector<Half*> pages;
  for (int position = 0; position < Positions; position += PageTokens) pages.push_back(&memory[position * stride]);
  return pages;
}

void mergePartials(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const HeadPlace head = placeOf(size);
    std::vector<Half> memory;
    const std::vector<Half*> pages = randomPages(trial, head, memory);
    Row input = trial.row(size), partials(Spans * partialFloats(head)), output(size);
    for (int span = 0; span < Spans; span++) {
      const Query query{input.data(), &partials[span * partialFloats(head)], Positions - 9};
      kernels.attend(head, pages.data(), {&query, 1}, {.headSize = size, .scale = 0.3f, .window = 300}, span);
    }
    kernels.mergePartials(head, partials.data(), Spans, &input[0], output.data());
    trial.add(output);
  }
}

void attend(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const HeadPlace head = placeOf(size);
    std::vector<Half> memory;
    const std::vector<Half*> pages = randomPages(trial, head, memory);
    for (int count = 1; count <= 8; count++) {
      Row inputs = trial.row(count * size), outputs(count * size);
      std::vector<Query> queries;
      for (int index = 0, first = trial.below(Positions - count); index < count; index++) {
        queries.push_back(
            {&inputs[index * size], &outputs[index * size], first + index, index % 2 ? &inputs[0] : nullptr});
      }
      for (int window : {INT32_MAX, 150, 3}) {
        kernels.attend(head, pages.data(), queries, {.headSize = size, .scale = 0.3f, .window = window}, {});
        trial.add(outputs);
      }
    }
  }
}

void gate(const Kernels& kernels, Trial& trial) {
  for (Activation activation : Activations) {
    for (bool isShared : {false, true}) {
      Row input = trial.row(87), gates = trial.awkwardRow(87), output = trial.row(87);
      kernels.gate({.activation = activation, .limit = isShared ? 0 : 1.5f, .add = isShared}, input.data(), &gates[1],
                   isShared, 86, output.data());
      trial.add(output);
    }
  }
}

void scale(const Kernels& kernels, Trial& trial) {
  for (bool isFull : {false, true}) {
    Row input = trial.awkwardRow(87), weights = trial.row(87), output = trial.row(87);
    kernels.scale({.cap = isFull ? 3.0f : 0, .add = isFull}, input.data(), 1.3f, isFull ? weights.data() : nullptr, 87,
                  output.data());
    trial.add(output);
  }
}

void hadamard(const Kernels& kernels, Trial& trial) {
  for (int size : {2, 16, 256}) {
    for (Hadamard::Signed when : {Hadamard::Signed::Before, Hadamard::Signed::After}) {
      Row input = trial.row(size), signs = trial.row(size), output(size);
      kernels.hadamard({.size = size, .signed_ = when}, input.data(), signs.data(), output.data());
      trial.add(output);
    }
  }
}

// With the weights that a router gives.
void mix(const Kernels& kernels, Trial& trial) {
  for (int width : Widths) {
    Row input = trial.row(3 * width), scores = trial.row(8), choices{5, 0, 2}, weights(3), output = trial.row(width);
    const Route route{.count = 3, .over = width == 64 ? Route::Over::All : Route::Over::Chosen, .isLinear = width == 5};
    weighChoices(route, scores.data(), 8, choices.data(), weights.data());
    kernels.mix({.add = width == 87}, input.data(), weights, width, output.data());
    trial.add(output);
  }
}

void convolve(const Kernels& kernels, Trial& trial) {
  for (int width : Widths) {
    Row taps = trial.row(4 * width), rows = trial.row(5 * width), output(2 * width);
    const float* inputs[] = {&rows[0], &rows[width], &rows[2 * width], &rows[3 * width], &rows[4 * width]};
    float* outputs[] = {&output[0], &output[width]};
    kernels.convolve({.activation = Activation::Silu, .tapCount = 4}, taps.data(), width == 64 ? nullptr : rows.data(),
                     inputs, {outputs, 2}, 1, width);
    trial.add(output);
  }
}

// A build lays out a head's matrix in its own way, so the matrix shows only through the rows that follow it.
void recur(Trial& trial, int keySize, int valueSize, const auto& advance) {
  Row before(keySize * roundUp(valueSize, Lanes)), after(before.size());
  for (int chunk = 0; chunk < 3; chunk++, std::swap(before, after)) {
    Row keys = trial.row(6 * keySize), values = trial.row(3 * valueSize), gates = trial.row(6), outputs(3 * valueSize);
    std::vector<RecurrentRow> rows;
    for (int row = 0; row < 3; row++) {
      rows.push_back({&keys[row * keySize], &keys[(3 + row) * keySize], &values[row * valueSize], gates[row],
                      gates[3 + row], &outputs[row * valueSize]});
    }
    advance(RecurrentHead{chunk ? before.data() : nullptr, after.data(), rows, 3 - chunk});
    trial.add(outputs);
  }
}

void delta(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const Delta op{.keyHeads = 1, .keySize = size + 2, .epsilon = 1e-6f, .valueHeads = 1, .valueSize = size};
    recur(trial, op.keySize, size, [&](const RecurrentHead& head) { kernels.delta(op, head, -0.5f, 0.25f); });
  }
}

void mamba(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const Mamba op{.groups = 1, .keySize = size + 2, .heads = 1, .valueSize = size};
    recur(trial, op.keySize, size, [&](const RecurrentHead& head) { kernels.mamba(op, head, -0.5f, 0.25f, 0.7f); });
  }
}

void hebbian(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    const Hebbian op{.heads = 1, .keySize = PieceInputs + size, .valueSize = size};
    recur(trial, op.keySize, size,
          [&](const RecurrentHead& head) { kernels.hebbian(op, head, 0.9f, 0, ceilDiv(size, Lanes)); });
  }
}

void findAbove(const Kernels& kernels, Trial& trial) {
  for (int place = 0; place < 40; place++) {
    for (float planted : {3.0f, 2.0f, NAN}) {
      Row logits = trial.row(40);
      logits[place] = planted;
      trial.add(Row{float(kernels.findAbove(logits.data(), 1, 40, 2))});
    }
  }
}

void sumMass(const Kernels& kernels, Trial& trial) {
  for (int count : {5, 64, 1001}) {
    Row logits = trial.row(count, 50);
    logits[1] = -INFINITY;
    RowScan scan{{{0, 50}}};
    kernels.sumMass(logits.data(), count, scan);
    trial.add(Row{float(scan.mass), float(scan.moment)});
  }
}

// One head of a text of more than one span, which lies after another head in its rows.
void withText(const Kernels& kernels, Trial& trial, const auto& use) {
  constexpr int Rows = SpanTokens + 23;
  for (int size : Widths) {
    Row values = trial.row((Rows + 2) * 2 * size);
    std::vector<float*> rows;
    for (int row = 0; row < Rows + 2; row++) rows.push_back(&values[row * 2 * size]);
    TextHead head{nullptr, Rows, size, size};
    Row memory(head.floats());
    head.memory = memory.data();
    kernels.packText(head, rows.data(), rows.data() + 1);
    use(head, rows.data() + 2);
  }
}

void packText(const Kernels& kernels, Trial& trial) {
  withText(kernels, trial, [&](const TextHead& head, float* const*) { trial.add({head.memory, head.floats()}); });
}

void attendText(const Kernels& kernels, Trial& trial) {
  withText(kernels, trial, [&](const TextHead& head, float* const* rows) {
    constexpr int Queries = 11;
    kernels.attendText(head, rows, rows + Queries, Queries, 0.25f);
    for (int row = Queries; row < 2 * Queries; row++) trial.add({rows[row] + head.column, size_t(head.size)});
  });
}

void scoreBlock(const Kernels& kernels, Trial& trial) {
  for (int size : Widths) {
    std::vector<Half> key(roundUp(size, Lanes));
    std::ranges::transform(trial.row(size), key.begin(), toHalf);
    for (int heads : {1, 4, 9}) trial.add(Row{kernels.scoreBlock(trial.row(heads * size), key.data(), size)});
  }
}

struct Check {
  const char* name;
  void (*run)(const Kernels& kernels, Trial& trial);
};

constexpr auto FormatChecks = AllFormats::table([]<class F>(F) { return Check{F::Name, multiply<F>}; });
constexpr Check OtherChecks[] = {{"finishTile", finishTile},
                                 {"norm", norm},
                                 {"rope", rope},
                                 {"storeHead", storeHead},
                                 {"attend", attend},
                                 {"mergePartials", mergePartials},
                                 {"gate", gate},
                                 {"scale", scale},
                                 {"hadamard", hadamard},
                                 {"mix", mix},
                                 {"convolve", convolve},
                                 {"delta", delta},
                                 {"mamba", mamba},
                                 {"hebbian", hebbian},
                                 {"findAbove", findAbove},
                                 {"sumMass", sumMass},
                                 {"packText", packText},
                                 {"attendText", attendText},
                                 {"scoreBlock", scoreBlock}};
static_assert(sizeof(Kernels) == sizeof(Kernels::formats) + std::size(OtherChecks) * sizeof(Kernels::norm),
              "Every kernel needs a check");

void print(const Isa& isa, std::span<const Check> checks) {
  for (const Check& check : checks) {
    Trial trial;
    check.run(isa.kernels, trial);
    std::printf("%s %s %016" PRIx64 "\n", isa.name, check.name, trial.digest());
  }
}

}  // namespace
}  // namespace tokenstep::cpu

int main(int count, char** arguments) {
  using namespace tokenstep::cpu;
  const std::vector<std::string> named(arguments + 1, arguments + count);
  for (const Isa& isa : supportedIsas()) {
    if (!named.empty() && std::ranges::find(named, isa.name) == named.end()) continue;
    print(isa, FormatChecks);
    print(isa, OtherChecks);
  }
}
