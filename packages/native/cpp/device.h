// What a backend implements. Every call is made on the backend's one worker thread, except where noted.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "batch.h"
#include "plan.h"
#include "variant.h"

namespace tokenstep {

// A page of a group, or with no group a state.
struct CacheBlock {
  std::optional<int> group;
  int32_t number;
};

// A plan on a device, with its weights, its pages and its states.
class Program {
 public:
  virtual ~Program() = default;
  // Returns the sum of readRows' checksums. Every weight is loaded before the first run.
  virtual uint64_t loadWeight(WeightId weight) = 0;
  // Runs one step after another for as long as `Batch::finishStep` says so.
  virtual void run(Batch& batch) = 0;
  // Each page group numbers its own pages. A page is allocated when a chunk first writes it.
  virtual void freePages(int group, std::span<const int32_t> pages) = 0;
  // A state is allocated when it is first a chunk's `to`. Every step frees one, so their memory is worth recycling.
  virtual void freeStates(std::span<const int32_t> states) = 0;
  // Copy a whole page or state, in the backend's own layout. Writing allocates it.
  virtual void readBlock(CacheBlock block, std::span<std::byte> to) = 0;
  virtual void writeBlock(CacheBlock block, std::span<const std::byte> from) = 0;
  // A variant exists from the first call that adds to it, which may add nothing.
  virtual void addToVariant(int id, const VariantChanges& changes) = 0;
  virtual void freeVariant(int id) = 0;
  virtual size_t pageBytes(int group) const = 0;
};

// What the models of one backend share. It outlives its programs.
class Device {
 public:
  virtual ~Device() = default;
  // `plan` outlives the program.
  virtual std::unique_ptr<Program> compile(const Plan& plan) = 0;
  // What a device with memory of its own can still allocate.
  virtual std::optional<size_t> freeBytes() { return {}; }
  // How long the worker may keep a processor busy between calls. Called on the JavaScript thread.
  virtual std::chrono::microseconds spinTime() const { return {}; }
};

}  // namespace tokenstep
