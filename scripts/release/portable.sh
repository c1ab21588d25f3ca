#!/usr/bin/env bash
# Runs a command, such as `npm run pack`, with the compilers of Linux releases. Their addons need only glibc 2.28, as
# Node does, and carry their own C++ library. The first run installs them from conda-forge, with micromamba.
set -euo pipefail

machine=$(uname -m)
platform=linux-${machine/x86_64/64}
cache=${XDG_CACHE_HOME:-$HOME/.cache}
toolchain=$cache/tokenstep-gcc-12
export CXX=$toolchain/bin/$machine-conda-linux-gnu-g++
if [ ! -x "$CXX" ]; then
  micromamba create -qy -p "$toolchain" -c conda-forge "gxx_impl_$platform=12" "sysroot_$platform=2.28" >&2
  # It would make every addon search the toolchain's folder for libraries.
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
fi

# The oldest CUDA that knows every GPU that we build for. What a newer one compiles would need a newer driver.
if [ "$platform" = linux-64 ]; then
  toolkit=$cache/tokenstep-cuda-12.8
  export CUDACXX=$toolkit/bin/nvcc
  [ -x "$CUDACXX" ] || micromamba create -qy -p "$toolkit" -c conda-forge cuda-version=12.8 cuda-nvcc-impl cuda-cudart-static >&2
fi

export CUDAHOSTCXX=$CXX LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--gc-sections -s"
exec "$@"
