// Device, pinned and shared memory, and the check of every load and store that the backend's code makes.
//
// Each byte of device memory has a stamp: unallocated, unwritten, copied, or the block that wrote it last. Addresses
// are not used again while anything is allocated, and allocations have gaps between them.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "emulator.h"
#include "hardware.h"

extern "C" void* __real_memcpy(void* to, const void* from, size_t bytes);
extern "C" void* __real_memmove(void* to, const void* from, size_t bytes);

// The linker defines these, unless there is no table.
extern "C" [[gnu::weak]] const char __start_device_tables[], __stop_device_tables[];

namespace emulator {
namespace {

enum Stamp : uint32_t { Unallocated, Unwritten, Copied };
static_assert(Copied < FirstBlock);

constexpr size_t ArenaBytes = size_t(64) << 30, Gap = 4096, SharedBytes = 256 << 10;

template <class T>
T* reserve(size_t count) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, flags, -1, 0));
}

std::byte* const arena = reserve<std::byte>(ArenaBytes);
uint32_t* const stamps = reserve<uint32_t>(ArenaBytes);
size_t arenaEnd = Gap, allocatedBytes = 0;

using Ranges = std::map<uintptr_t, size_t>;
Ranges deviceRanges, pinnedRanges;

alignas(16) std::byte shared[SharedBytes];
bool isSharedWritten[SharedBytes];
size_t sharedSize = 0;

// A copy into shared memory spoils its place when it starts, and fills it only when it is awaited.
struct Copies {
  struct Copy {
    void* to;
    const void* from;
    int group;
  };
  std::vector<Copy> pending;
  int groups = 0;
} copiesOfThreads[MostThreads];

size_t offsetIn(const void* base, const void* address) { return uintptr_t(address) - uintptr_t(base); }
bool isInArena(const void* address) { return offsetIn(arena, address) < ArenaBytes; }
bool isInTables(const void* address) { return address >= __start_device_tables && address < __stop_device_tables; }
uint32_t* stampOf(const void* address) { return stamps + offsetIn(arena, address); }
size_t wholePages(size_t bytes) { return (bytes + Gap - 1) / Gap * Gap; }

bool contains(const Ranges& ranges, const void* first, size_t bytes) {
  auto range = ranges.upper_bound(uintptr_t(first));
  return range != ranges.begin() && (--range, uintptr_t(first) + bytes <= range->first + range->second);
}

void checkDevice(uint32_t* first, size_t bytes, bool isStore) {
  if (isStore && !running.hasAwaited) fault("a kernel writes before awaitEarlierKernels");
  for (uint32_t* stamp = first; stamp < first + bytes; stamp++) {
    if (*stamp == Unallocated) fault("a kernel goes outside the device's allocations");
    if (isStore) *stamp = running.block;
    if (*stamp == Copied || *stamp == running.block) continue;
    if (*stamp == Unwritten) fault("a kernel reads uninitialised device memory");
    if (*stamp >= running.firstOfLaunch) fault("a block reads what another block of its launch wrote");
    if (*stamp >= running.firstOfChain && !running.hasAwaited)
      fault("a kernel reads a result before awaitEarlierKernels");
  }
}

void checkShared(size_t offset, size_t bytes, bool isStore) {
  if (offset + bytes > sharedSize) fault("a kernel goes outside its shared memory");
  for (bool* isWritten = isSharedWritten + offset; isWritten < isSharedWritten + offset + bytes; isWritten++) {
    if (!(*isWritten |= isStore)) fault("a kernel reads uninitialised shared memory");
  }
}

__attribute__((always_inline)) inline void checkAccess(const void* address, size_t bytes, bool isStore) {
  if (isOnFiber(address) || bytes == 0) return;
  const char here = 0;
  if (!isOnFiber(&here)) {
    if (arena && isInArena(address)) fault("the host touches device memory");
  } else if (offsetIn(shared, address) < SharedBytes) {
    checkShared(offsetIn(shared, address), bytes, isStore);
  } else if (isInArena(address)) {
    checkDevice(stampOf(address), bytes, isStore);
  } else if (isStore || !isInTables(address)) {
    fault("a kernel touches host memory");
  }
}

// The C library's copies are not compiled with the checks, and the emulator makes some of its own.
void checkCopy(const void* to, const void* from, size_t bytes) {
  for (const void* address : {from, to}) {
    if (arena && (isInArena(address) || offsetIn(shared, address) < SharedBytes))
      checkAccess(address, bytes, address == to);
  }
}

cudaError_t allocate(size_t deviceBytes, const std::function<void()>& body) {
  return call([&] {
    if (spoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    size_t free, total;
    cudaMemGetInfo(&free, &total);
    const bool isLast = long(deviceRanges.size() + pinnedRanges.size()) >= setting("ALLOCATIONS", 1 << 30);
    if (isLast || deviceBytes > free || arenaEnd + deviceBytes + 2 * Gap > ArenaBytes) return cudaErrorMemoryAllocation;
    return body(), cudaSuccess;
  });
}

// Freeing waits for the device.
cudaError_t release(Ranges& ranges, void* memory, const std::function<void(size_t)>& body) {
  return call([&] {
    if (spoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    runQueuedWork();
    const auto range = ranges.extract(uintptr_t(memory));
    range ? body(range.mapped()) : fault("memory is freed that was not allocated");
    return cudaSuccess;
  });
}

}  // namespace

void* sharedMemory() { return shared; }

void resetSharedMemory(size_t bytes) {
  std::fill_n(isSharedWritten, sharedSize = bytes, false);
  for (Copies& copies : std::span(copiesOfThreads, blockSize().x)) copies.pending.clear();
}

void startCopy(void* to, const void* from) {
  if ((uintptr_t(to) | uintptr_t(from)) % 16 != 0 || offsetIn(shared, to) + 16 > sharedSize || !isInArena(from))
    fault("a copy into shared memory is misaligned or out of bounds");
  checkAccess(from, 16, false);
  std::fill_n(isSharedWritten + offsetIn(shared, to), 16, false);
  Copies& copies = copiesOfThreads[threadIndex().x];
  copies.pending.push_back({to, from, copies.groups});
}

void endCopyGroup() { copiesOfThreads[threadIndex().x].groups++; }

void awaitCopies(int groupsLeft) {
  Copies& copies = copiesOfThreads[threadIndex().x];
  std::erase_if(copies.pending, [&](const Copies::Copy& copy) {
    if (copy.group >= copies.groups - groupsLeft) return false;
    __real_memcpy(copy.to, copy.from, 16);
    std::fill_n(isSharedWritten + offsetIn(shared, copy.to), 16, true);
    return true;
  });
}

bool isDeviceRange(const void* first, size_t bytes) { return contains(deviceRanges, first, bytes); }
bool isPinnedRange(const void* first, size_t bytes) { return contains(pinnedRanges, first, bytes); }

void copyBytes(void* to, const void* from, size_t bytes) {
  if (isInArena(from) &&
      std::any_of(stampOf(from), stampOf(from) + bytes, [](uint32_t stamp) { return stamp < Copied; }))
    return fault("a copy reads uninitialised device memory");
  if (isInArena(to)) std::fill_n(stampOf(to), bytes, Copied);
  __real_memcpy(to, from, bytes);
}

void fillBytes(void* to, int byte, size_t bytes) {
  std::fill_n(stampOf(to), bytes, Copied);
  std::memset(to, byte, bytes);
}

void checkPrefetch(const void* first, int bytes) {
  if ((uintptr_t(first) | bytes) % 16 != 0 || !isDeviceRange(first, bytes))
    fault("a prefetch is misaligned or out of bounds");
}

int addAtomically(int* address, int value) {
  checkAccess(address, sizeof(int), false);
  checkAccess(address, sizeof(int), true);
  return (*address += value) - value;
}

void loadFragments(uint32_t (&fragments)[4], const void* row) {
  if (offsetIn(shared, row) >= SharedBytes || uintptr_t(row) % 16 != 0)
    fault("a fragment's row is misaligned or not shared");
  checkAccess(row, 16, false);
  const int lane = threadIndex().x % 32;
  const Offer* offers = exchange({uintptr_t(row), {}});
  for (int matrix = 0; matrix < 4; matrix++)
    fragments[matrix] = reinterpret_cast<const uint32_t*>(offers[8 * matrix + lane / 4].wide)[lane % 4];
  // No thread goes on to write the rows until all have read them.
  exchange({});
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&] {
    *total = setting("MEMORY", 2L << 30);
    *free = *total - std::min(*total, allocatedBytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return allocate(bytes, [&] {
    *memory = arena + arenaEnd;
    arenaEnd += wholePages(bytes) + Gap;
    allocatedBytes += deviceRanges[uintptr_t(*memory)] = bytes;
    std::fill_n(stampOf(*memory), bytes, Unwritten);
  });
}

cudaError_t cudaFree(void* memory) {
  return release(deviceRanges, memory, [&](size_t bytes) {
    std::fill_n(stampOf(memory), bytes, Unallocated);
    madvise(memory, wholePages(bytes), MADV_DONTNEED);
    madvise(stampOf(memory), sizeof(uint32_t) * wholePages(bytes), MADV_DONTNEED);
    if ((allocatedBytes -= bytes) == 0) arenaEnd = Gap;
  });
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return allocate(0, [&] {
    *memory = std::memset(std::aligned_alloc(Gap, wholePages(bytes)), 0xff, bytes);
    pinnedRanges[uintptr_t(*memory)] = bytes;
  });
}

cudaError_t cudaFreeHost(void* memory) {
  return release(pinnedRanges, memory, [&](size_t) { std::free(memory); });
}

// What the compiler and the linker call.
#define ACCESSES(bytes)                                                                          \
  void __tsan_read##bytes(const void* address) { checkAccess(address, bytes, false); }           \
  void __tsan_write##bytes(const void* address) { checkAccess(address, bytes, true); }           \
  void __tsan_unaligned_read##bytes(const void* address) { checkAccess(address, bytes, false); } \
  void __tsan_unaligned_write##bytes(const void* address) { checkAccess(address, bytes, true); }
#define ATOMICS(bits)                                                                             \
  uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* at, int) {                      \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                 \
  }                                                                                               \
  uint##bits##_t __tsan_atomic##bits##_fetch_add(uint##bits##_t* at, uint##bits##_t value, int) { \
    return __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST);                                       \
  }

extern "C" {
// clang-format off
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16) ATOMICS(8) ATOMICS(32) ATOMICS(64)
    // clang-format on
    void __tsan_read_range(const void* address, size_t bytes) {
  checkAccess(address, bytes, false);
}
void __tsan_write_range(const void* address, size_t bytes) { checkAccess(address, bytes, true); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void* __tsan_memcpy(void* to, const void* from, size_t bytes) { return std::memcpy(to, from, bytes); }
void* __tsan_memmove(void* to, const void* from, size_t bytes) { return std::memmove(to, from, bytes); }
void* __tsan_memset(void* to, int byte, size_t bytes) {
  return checkAccess(to, bytes, true), std::memset(to, byte, bytes);
}
void __ubsan_handle_type_mismatch_v1(void*, void*) { fault("an access is misaligned"); }
void* __wrap_memcpy(void* to, const void* from, size_t bytes) {
  return checkCopy(to, from, bytes), __real_memcpy(to, from, bytes);
}
void* __wrap_memmove(void* to, const void* from, size_t bytes) {
  return checkCopy(to, from, bytes), __real_memmove(to, from, bytes);
}
}
