// Written by `npm run generate` from packages/models/src/plan/operations/, which documents each field. Do not edit.
// clang-format off
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "plan_places.h"
#include "recipe/math.h"

namespace tokenstep {

constexpr int MaxHeadSize = 576, MaxKeySize = 256, MaxTaps = 8, MaxChoices = 64, MaxExperts = 4096, MaxHadamardSize = 8192, MaxTextRows = 8192, MaxBlocks = 2048, MaxSummarySize = 4096, MaxLookBack = 1024;

struct Embed {
  WeightId table{};
  enum class By { Token, Position };
  By by{};
  float scale{1};
  BufferId output{};
  bool add{};

  void read(const auto& source) {
    source.weight("table", table);
    source.choice("by", by, {"token", "position"});
    source.number("scale", scale);
    source.buffer("output", output);
    source.flag("add", add);
  }
};

struct Ngram {
  std::vector<WeightId> tables{};
  std::vector<uint64_t> multipliers{};
  std::vector<int> sizes{};
  std::vector<int> offsets{};
  int boundary{};
  BufferId output{};

  void read(const auto& source) {
    source.weight("tables", tables);
    source.wideInteger("multipliers", multipliers);
    source.integer("sizes", sizes);
    source.integer("offsets", offsets);
    source.integer("boundary", boundary);
    source.buffer("output", output);
  }
};

struct Phrase {
  std::vector<int> tokens{};
  BufferId output{};

  void read(const auto& source) {
    source.integer("tokens", tokens);
    source.buffer("output", output);
  }
};

struct Norm {
  enum class Kind { Rms, Layer };
  Kind kind{};
  BufferId input{};
  BufferId output{};
  std::optional<WeightId> weight{};
  std::optional<WeightId> bias{};
  float epsilon{};
  bool add{};
  int size{};

  void read(const auto& source) {
    source.choice("kind", kind, {"rms", "layer"});
    source.buffer("input", input);
    source.buffer("output", output);
    source.weight("weight", weight);
    source.weight("bias", bias);
    source.number("epsilon", epsilon);
    source.flag("add", add);
    source.integer("size", size);
  }
};

struct Gate {
  BufferId input{};
  BufferId gate{};
  Activation activation{};
  float limit{0};
  BufferId output{};
  bool add{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("gate", gate);
    source.activation("activation", activation, {"silu", "gelu", "relu", "sigmoid", "geluErf", "tanh", "quickGelu", "reluSquared"});
    source.number("limit", limit);
    source.buffer("output", output);
    source.flag("add", add);
  }
};

struct Scale {
  BufferId input{};
  float factor{1};
  std::optional<WeightId> weight{};
  int period{0};
  float cap{0};
  BufferId output{};
  bool add{};
  bool isPerElement{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.number("factor", factor);
    source.weight("weight", weight);
    source.integer("period", period);
    source.number("cap", cap);
    source.buffer("output", output);
    source.flag("add", add);
    source.flag("isPerElement", isPerElement);
  }
};

struct Concat {
  std::vector<BufferId> inputs{};
  int heads{1};
  BufferId output{};

  void read(const auto& source) {
    source.buffer("inputs", inputs);
    source.integer("heads", heads);
    source.buffer("output", output);
  }
};

struct Narrow {
  BufferId input{};
  int first{};
  int count{};
  BufferId output{};
  int headSize{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.integer("first", first);
    source.integer("count", count);
    source.buffer("output", output);
    source.integer("headSize", headSize);
  }
};

struct Hadamard {
  BufferId input{};
  BufferId output{};
  int size{};
  WeightId signs{};
  enum class Signed { Before, After };
  Signed signed_{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("output", output);
    source.integer("size", size);
    source.weight("signs", signs);
    source.choice("signed", signed_, {"before", "after"});
  }
};

struct Mix {
  BufferId input{};
  std::optional<BufferId> weights{};
  int segments{0};
  BufferId output{};
  bool add{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("weights", weights);
    source.integer("segments", segments);
    source.buffer("output", output);
    source.flag("add", add);
  }
};

struct Spread {
  BufferId input{};
  BufferId weights{};
  float factor{1};
  BufferId output{};
  bool add{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("weights", weights);
    source.number("factor", factor);
    source.buffer("output", output);
    source.flag("add", add);
  }
};

struct Affinity {
  BufferId query{};
  BufferId key{};
  int headSize{};
  BufferId output{};

  void read(const auto& source) {
    source.buffer("query", query);
    source.buffer("key", key);
    source.integer("headSize", headSize);
    source.buffer("output", output);
  }
};

struct Product {
  WeightId weight{};
  std::optional<WeightId> bias{};
  std::optional<WeightId> gate{};
  std::optional<WeightId> scales{};
  std::optional<WeightId> gateScales{};
  Activation activation{};
  BufferId output{};
  bool add{};

  void read(const auto& source) {
    source.weight("weight", weight);
    source.weight("bias", bias);
    source.weight("gate", gate);
    source.weight("scales", scales);
    source.weight("gateScales", gateScales);
    source.activation("activation", activation, {"silu", "gelu", "relu", "sigmoid", "geluErf", "tanh", "quickGelu", "reluSquared"});
    source.buffer("output", output);
    source.flag("add", add);
  }
};

struct Matmul {
  BufferId input{};
  std::vector<Product> products{};
  int slabs{1};
  std::optional<BufferId> choices{};
  int segments{};
  bool sharesInput{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.record("products", products);
    source.integer("slabs", slabs);
    source.buffer("choices", choices);
    source.integer("segments", segments);
    source.flag("sharesInput", sharesInput);
  }
};

struct Route {
  BufferId input{};
  int count{};
  enum class Over { Chosen, All };
  Over over{};
  bool isLinear{};
  std::optional<WeightId> bias{};
  int groups{1};
  int chosenGroups{1};
  float scale{1};
  BufferId choices{};
  BufferId output{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.integer("count", count);
    source.choice("over", over, {"chosen", "all"});
    source.flag("isLinear", isLinear);
    source.weight("bias", bias);
    source.integer("groups", groups);
    source.integer("chosenGroups", chosenGroups);
    source.number("scale", scale);
    source.buffer("choices", choices);
    source.buffer("output", output);
  }
};

struct Rope {
  BufferId buffer{};
  int table{};
  int headSize{};
  enum class Pairs { Halves, Adjacent };
  Pairs pairs{};
  float scale{1};

  void read(const auto& source) {
    source.buffer("buffer", buffer);
    source.ropeTable("table", table);
    source.integer("headSize", headSize);
    source.choice("pairs", pairs, {"halves", "adjacent"});
    source.number("scale", scale);
  }
};

struct Attention {
  BufferId query{};
  std::optional<BufferId> key{};
  std::optional<BufferId> value{};
  std::optional<BufferId> output{};
  int headSize{};
  float scale{};
  int window{2147483647};
  bool skipsFirst{};
  bool seesBlock{};
  std::optional<WeightId> sinks{};
  std::optional<BufferId> blocks{};
  int blockSize{};
  CachePart cache{};

  void read(const auto& source) {
    source.buffer("query", query);
    source.buffer("key", key);
    source.buffer("value", value);
    source.buffer("output", output);
    source.integer("headSize", headSize);
    source.number("scale", scale);
    source.integer("window", window);
    source.flag("skipsFirst", skipsFirst);
    source.flag("seesBlock", seesBlock);
    source.weight("sinks", sinks);
    source.buffer("blocks", blocks);
    source.integer("blockSize", blockSize);
    source.cache("kept", cache);
  }
};

struct Indexer {
  BufferId query{};
  BufferId key{};
  WeightId weight{};
  float epsilon{};
  int table{};
  float scale{1};
  int blockSize{};
  int count{};
  std::optional<BufferId> output{};
  int headSize{};
  CachePart cache{};

  void read(const auto& source) {
    source.buffer("query", query);
    source.buffer("key", key);
    source.weight("weight", weight);
    source.number("epsilon", epsilon);
    source.ropeTable("table", table);
    source.number("scale", scale);
    source.integer("blockSize", blockSize);
    source.integer("count", count);
    source.buffer("output", output);
    source.integer("headSize", headSize);
    source.cache("kept", cache);
  }
};

struct Bidirectional {
  BufferId query{};
  BufferId key{};
  BufferId value{};
  BufferId output{};
  int headSize{};
  float scale{};

  void read(const auto& source) {
    source.buffer("query", query);
    source.buffer("key", key);
    source.buffer("value", value);
    source.buffer("output", output);
    source.integer("headSize", headSize);
    source.number("scale", scale);
  }
};

struct Convolve {
  BufferId input{};
  WeightId taps{};
  int dilation{1};
  std::optional<WeightId> bias{};
  Activation activation{};
  BufferId output{};
  int tapCount{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.weight("taps", taps);
    source.integer("dilation", dilation);
    source.weight("bias", bias);
    source.activation("activation", activation, {"silu", "gelu", "relu", "sigmoid", "geluErf", "tanh", "quickGelu", "reluSquared"});
    source.buffer("output", output);
    source.integer("tapCount", tapCount);
    source.state("kept", state);
  }
};

struct Delta {
  BufferId input{};
  BufferId alpha{};
  BufferId beta{};
  WeightId rate{};
  WeightId bias{};
  int keyHeads{};
  int keySize{};
  enum class Sharing { Grouped, Tiled };
  Sharing sharing{};
  float epsilon{};
  BufferId output{};
  int valueHeads{};
  int valueSize{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("alpha", alpha);
    source.buffer("beta", beta);
    source.weight("rate", rate);
    source.weight("bias", bias);
    source.integer("keyHeads", keyHeads);
    source.integer("keySize", keySize);
    source.choice("sharing", sharing, {"grouped", "tiled"});
    source.number("epsilon", epsilon);
    source.buffer("output", output);
    source.integer("valueHeads", valueHeads);
    source.integer("valueSize", valueSize);
    source.state("kept", state);
  }
};

struct Mamba {
  BufferId input{};
  BufferId step{};
  WeightId rate{};
  WeightId bias{};
  WeightId skip{};
  int groups{};
  int keySize{};
  BufferId output{};
  int heads{};
  int valueSize{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("step", step);
    source.weight("rate", rate);
    source.weight("bias", bias);
    source.weight("skip", skip);
    source.integer("groups", groups);
    source.integer("keySize", keySize);
    source.buffer("output", output);
    source.integer("heads", heads);
    source.integer("valueSize", valueSize);
    source.state("kept", state);
  }
};

struct Hebbian {
  BufferId key{};
  BufferId value{};
  WeightId decay{};
  BufferId output{};
  int heads{};
  int keySize{};
  int valueSize{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("key", key);
    source.buffer("value", value);
    source.weight("decay", decay);
    source.buffer("output", output);
    source.integer("heads", heads);
    source.integer("keySize", keySize);
    source.integer("valueSize", valueSize);
    source.state("kept", state);
  }
};

struct Summary {
  BufferId input{};
  std::optional<BufferId> trigger{};
  int period{};
  float decay{};
  float updateScale{};
  float threshold{};
  float sharpness{};
  BufferId output{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("trigger", trigger);
    source.integer("period", period);
    source.number("decay", decay);
    source.number("updateScale", updateScale);
    source.number("threshold", threshold);
    source.number("sharpness", sharpness);
    source.buffer("output", output);
    source.state("kept", state);
  }
};

struct Delay {
  std::optional<BufferId> input{};
  std::optional<BufferId> output{};
  StatePlace state{};

  void read(const auto& source) {
    source.buffer("input", input);
    source.buffer("output", output);
    source.state("kept", state);
  }
};

using Operation = std::variant<Embed, Ngram, Phrase, Norm, Gate, Scale, Concat, Narrow, Hadamard, Mix, Spread, Affinity, Matmul, Route, Rope, Attention, Indexer, Bidirectional, Convolve, Delta, Mamba, Hebbian, Summary, Delay>;

// Applies X to the struct and the name of each operation.
#define TS_OPERATIONS(X) \
  X(Embed, "embed") \
  X(Ngram, "ngram") \
  X(Phrase, "phrase") \
  X(Norm, "norm") \
  X(Gate, "gate") \
  X(Scale, "scale") \
  X(Concat, "concat") \
  X(Narrow, "narrow") \
  X(Hadamard, "hadamard") \
  X(Mix, "mix") \
  X(Spread, "spread") \
  X(Affinity, "affinity") \
  X(Matmul, "matmul") \
  X(Route, "route") \
  X(Rope, "rope") \
  X(Attention, "attention") \
  X(Indexer, "indexer") \
  X(Bidirectional, "bidirectional") \
  X(Convolve, "convolve") \
  X(Delta, "delta") \
  X(Mamba, "mamba") \
  X(Hebbian, "hebbian") \
  X(Summary, "summary") \
  X(Delay, "delay")

}  // namespace tokenstep
