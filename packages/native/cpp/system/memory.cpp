#include "system/memory.h"

#include <cstdint>
#include <new>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace tokenstep {
namespace {

#ifndef _WIN32
// Larger blocks come straight from the system. malloc would keep them when they are freed, and reuses aligned ones so
// badly that a cache of constant size would go on growing.
constexpr size_t SmallestMapping = 128 << 10;
constexpr size_t HugePage = 2 << 20;

std::byte* map(size_t size) {
  const size_t slack = size >= HugePage ? HugePage : 0;
  const size_t length = roundUp(size, size_t(sysconf(_SC_PAGESIZE)));
  void* mapped = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::byte* start = static_cast<std::byte*>(mapped);
  if (slack == 0) return start;

  // It begins on a huge page, and the slack on either side goes back.
  const size_t before = -reinterpret_cast<uintptr_t>(start) % HugePage;
  if (before > 0) munmap(start, before);
  munmap(start + before + length, slack - before);
#ifdef __linux__
  madvise(start + before, length, MADV_HUGEPAGE);
#endif
  return start + before;
}
#endif

std::byte* allocate(size_t size) {
#ifndef _WIN32
  if (size >= SmallestMapping) return map(size);
#endif
  return static_cast<std::byte*>(::operator new(size, std::align_val_t{CacheLine}));
}

}  // namespace

Memory::Memory(size_t size) : bytes_(allocate(size), Free{size}), size_(size) {}

void Memory::Free::operator()(std::byte* bytes) const {
#ifndef _WIN32
  if (size >= SmallestMapping) return void(munmap(bytes, size));
#endif
  ::operator delete(bytes, std::align_val_t{CacheLine});
}

}  // namespace tokenstep
