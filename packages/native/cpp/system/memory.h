#pragma once

#include <cstddef>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tokenstep {

constexpr size_t CacheLine = 64;

template <class T>
constexpr T ceilDiv(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T roundUp(T value, T multiple) {
  return ceilDiv(value, multiple) * multiple;
}

// Uninitialised bytes that start on a cache line. Large blocks ask for huge pages, which streaming weights needs.
class Memory {
 public:
  Memory() = default;

  explicit Memory(size_t size) : size_(size) {
    constexpr size_t HugePage = 2 << 20;
    const std::align_val_t alignment{size >= HugePage ? HugePage : CacheLine};
    bytes_ = {static_cast<std::byte*>(::operator new(size, alignment)), Free{alignment}};
#ifdef __linux__
    if (size >= HugePage) madvise(bytes_.get(), size, MADV_HUGEPAGE);
#endif
  }

  std::byte* data() const { return bytes_.get(); }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

  // Makes it at least `size` bytes. Growing loses the contents.
  void reserve(size_t size) {
    if (size > size_) *this = Memory(size);
  }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Free> bytes_;
  size_t size_ = 0;
};

}  // namespace tokenstep
