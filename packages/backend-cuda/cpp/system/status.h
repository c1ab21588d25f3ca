#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <type_traits>

namespace tokenstep::cuda {

// Throws an Error that says what to do, unless a call of the runtime succeeded.
void check(cudaError_t status);

// A failure to destroy a handle leaves nothing to do, and is ignored.
template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { Destroy(handle); }
};

template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

}  // namespace tokenstep::cuda
