// What the parts of the emulator share. One lock covers all of it, and kernels run on the thread that waits for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#define EMULATOR_ITSELF
#include "cuda_runtime.h"

namespace emulator {

// A number from the environment variable EMULATOR_<name>, which tests may change at any time.
long setting(const char* name, long fallback);

// Makes every later call fail, as a fault on a GPU does. In a kernel, it also ends the launch.
void fault(const std::string& what);
bool hasFaulted();

// Holds the lock for a call of the runtime, and keeps its error for cudaGetLastError.
cudaError_t call(const std::function<cudaError_t()>& body);

// stream.cpp
bool spoilsCapture();
void runQueuedWork();

// threads.cpp. Blocks are numbered through all launches, and memory remembers the block that wrote it last.
constexpr uint32_t FirstBlock = 3;
struct Running {
  uint32_t block = FirstBlock;
  uint32_t firstOfLaunch, firstOfChain;  // a chain is launches that may overlap
  bool hasAwaited;                       // of the thread in hand
};
extern Running running;
extern std::byte* stacks;
constexpr size_t StackBytes = 64 << 10, MostThreads = 1024;
void runGrid(const cudaLaunchConfig_t& config, bool overlaps, Kernel kernel);
[[noreturn]] void abandonLaunch();

// Every thread of a warp makes an offer, and sees those of all 32 until its next exchange.
struct Offer {
  uint64_t wide;
  uint32_t words[6];
};
const Offer* exchange(const Offer& offer);

inline bool isOnFiber(const void* address) {
  return stacks && uintptr_t(address) - uintptr_t(stacks) < StackBytes * MostThreads;
}

// runtime.cpp
int mostSharedBytes();

// memory.cpp
void resetSharedMemory(size_t bytes);
bool isDeviceRange(const void* first, size_t bytes);
bool isPinnedRange(const void* first, size_t bytes);
void copyBytes(void* to, const void* from, size_t bytes);
void fillBytes(void* to, int byte, size_t bytes);

}  // namespace emulator
