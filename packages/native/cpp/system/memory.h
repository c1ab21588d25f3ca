#pragma once

#include <cstddef>
#include <memory>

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

  explicit Memory(size_t size);

  std::byte* data() const { return bytes_.get(); }

  size_t size() const { return bytes_ ? size_ : 0; }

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
    size_t size;
    void operator()(std::byte* bytes) const;
  };

  std::unique_ptr<std::byte, Free> bytes_;
  size_t size_ = 0;
};

}  // namespace tokenstep
