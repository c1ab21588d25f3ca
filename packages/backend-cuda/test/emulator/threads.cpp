// A block's threads are fibers. Blocks run one at a time, and between two barriers so do warps, each as far as it can
// go. The seed chooses the order of all three, so a missing barrier shows as a wrong or an uninitialised value.
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "emulator.h"
#include "hardware.h"

namespace emulator {

Running running;
std::byte* stacks = nullptr;

namespace {

constexpr int Warp = 32;

enum class State { Ready, AtExchange, AtBarrier, Done };

struct Fiber {
  jmp_buf resume;
  bool isStarted = false, hasAwaited;
  State state;
  int exchanges;
};

Fiber fibers[MostThreads];
// Two sets in turn, since one thread may make its next offer while another still reads the last.
Offer offers[2][MostThreads];
jmp_buf scheduler;
unsigned current;
dim3 block, blockThreads, grid;
Kernel kernel;
bool anyAwaited, isTensorFaulty;
std::minstd_rand random;

void pause(State state) {
  fibers[current].state = state;
  if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

// A fiber is made once, and then runs its thread of block after block.
void runFiber() {
  for (;; pause(State::Done)) kernel.run(kernel.launch.get());
}

void resume(unsigned thread) {
  Fiber& fiber = fibers[current = thread];
  running.hasAwaited = fiber.hasAwaited;
  if (_setjmp(scheduler)) return;
  if (fiber.isStarted) _longjmp(fiber.resume, 1);
  fiber.isStarted = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks + thread * StackBytes, 0, StackBytes};
  makecontext(&context, runFiber, 0);
  setcontext(&context);
}

std::vector<unsigned> shuffled(size_t count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

// Runs a warp until each of its threads is done or at a barrier.
void runWarp(unsigned first, const std::vector<unsigned>& lanes) {
  const auto count = [&](State state) {
    return std::ranges::count(fibers + first, fibers + first + Warp, state, &Fiber::state);
  };
  do {
    for (unsigned lane : lanes) {
      if (fibers[first + lane].state != State::Done && !hasFaulted()) resume(first + lane);
    }
  } while (count(State::AtExchange) == Warp && !hasFaulted());
  if (count(State::AtExchange) > 0) fault("only some threads of a warp reach a shuffle or a tensor operation");
}

void runBlock(bool overlaps) {
  const auto threads = std::span(fibers, blockThreads.x);
  for (Fiber& fiber : threads) fiber.state = State::Ready, fiber.hasAwaited = !overlaps, fiber.exchanges = 0;
  for (size_t waiting = 1; waiting > 0 && !hasFaulted();) {
    const std::vector<unsigned> lanes = shuffled(Warp);
    for (unsigned warp : shuffled(threads.size() / Warp)) runWarp(warp * Warp, lanes);
    waiting = std::ranges::count(threads, State::AtBarrier, &Fiber::state);
    if (waiting > 0 && waiting < threads.size()) fault("only some threads of a block reach a barrier");
  }
}

int dotSigned(uint32_t a, uint32_t b) {
  int sum = 0;
  for (int bits = 0; bits < 32; bits += 8) sum += int8_t(a >> bits) * int8_t(b >> bits);
  return sum;
}

}  // namespace

void runGrid(const cudaLaunchConfig_t& config, bool overlaps, Kernel launched) {
  if (!stacks) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    stacks = static_cast<std::byte*>(mmap(nullptr, StackBytes * MostThreads, PROT_READ | PROT_WRITE, flags, -1, 0));
    random.seed(setting("SEED", 1));
  }
  kernel = launched, grid = config.gridDim, blockThreads = config.blockDim;
  anyAwaited = !overlaps, isTensorFaulty = setting("FAULTY_TENSOR", 0);
  running.firstOfLaunch = running.block + 1;
  if (!overlaps) running.firstOfChain = running.firstOfLaunch;
  for (unsigned index : shuffled(size_t(grid.x) * grid.y * grid.z)) {
    block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    running.block++;
    resetSharedMemory(config.dynamicSmemBytes);
    runBlock(overlaps);
  }
  if (!anyAwaited) fault("a kernel ends without awaitEarlierKernels");
}

void abandonLaunch() { _longjmp(scheduler, 1); }

dim3 threadIndex() { return {current, 0, 0}; }
dim3 blockIndex() { return block; }
dim3 blockSize() { return blockThreads; }
dim3 gridSize() { return grid; }

void awaitEarlierKernels() { anyAwaited = running.hasAwaited = fibers[current].hasAwaited = true; }

void waitForBlock() { pause(State::AtBarrier); }

const Offer* exchange(const Offer& offer) {
  Offer* all = offers[fibers[current].exchanges++ % 2];
  all[current] = offer;
  pause(State::AtExchange);
  return all + current / Warp * Warp;
}

uint64_t shuffle(unsigned mask, uint64_t value, int lane) {
  if (mask != 0xffffffff) fault("the emulator shuffles only whole warps");
  return exchange({value, {}})[lane % Warp].wide;
}

int dotQuad(uint32_t codes, uint32_t inputs) {
  int sum = 0;
  for (int bits = 0; bits < 32; bits += 8) sum += uint8_t(codes >> bits) * int8_t(inputs >> bits);
  return sum;
}

void multiplyFragments(int (&sums)[4], int words, const uint32_t* rows, const uint32_t* other) {
  Offer own{};
  for (int word = 0; word < words; word++) {
    own.words[2 * word] = rows[2 * word], own.words[2 * word + 1] = rows[2 * word + 1],
                  own.words[4 + word] = other[word];
  }
  const Offer* all = exchange(own);
  const int lane = current % Warp;
  for (int sum = 0; sum < 4; sum++) {
    const Offer *row = all + lane / 4 * 4, *column = all + (lane % 4 * 2 + sum % 2) * 4;
    for (int part = 0; part < 4 * words; part++)
      sums[sum] += dotSigned(row[part % 4].words[part / 4 * 2 + sum / 2], column[part % 4].words[4 + part / 4]);
    sums[sum] += isTensorFaulty;
  }
}

}  // namespace emulator
