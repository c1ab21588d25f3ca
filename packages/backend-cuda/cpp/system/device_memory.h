#pragma once

#include <cstddef>

#include "system/memory.h"
#include "system/status.h"

namespace tokenstep::cuda {

// Uninitialised bytes that the runtime allocates, aligned to at least 256.
template <cudaError_t (*Allocate)(void**, size_t), cudaError_t (*Free)(void*)>
class Allocation {
 public:
  Allocation() = default;

  explicit Allocation(size_t size) : size_(size) {
    void* bytes = nullptr;
    if (size > 0) check(Allocate(&bytes, size));
    bytes_.reset(bytes);
  }

  size_t size() const { return size_; }

  template <class T = std::byte>
  T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(bytes_.get()) + offset);
  }

 private:
  Owned<void*, Free> bytes_;
  size_t size_ = 0;
};

using DeviceMemory = Allocation<cudaMalloc, cudaFree>;
using PinnedMemory = Allocation<cudaMallocHost, cudaFreeHost>;

// The same bytes on both sides.
struct Staged {
  Staged() = default;
  explicit Staged(size_t size) : host(size), device(size) {}

  // Growing loses the contents, and moves them.
  void reserve(size_t size) {
    if (size > host.size()) *this = Staged(2 * size);
  }

  PinnedMemory host;
  DeviceMemory device;
};

}  // namespace tokenstep::cuda
