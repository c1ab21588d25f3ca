#!/usr/bin/env bash
# Runs a command, such as `npm run pack`, with the compiler of Linux releases. Its addons need only glibc 2.28, as Node
# does, and carry their own C++ library. The first run installs it from conda-forge, with micromamba.
set -euo pipefail

machine=$(uname -m)
platform=linux-${machine/x86_64/64}
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/tokenstep-gcc-12
export CXX=$toolchain/bin/$machine-conda-linux-gnu-g++
if [ ! -x "$CXX" ]; then
  micromamba create -qy -p "$toolchain" -c conda-forge "gxx_impl_$platform=12" "sysroot_$platform=2.28" >&2
  # It would make every addon search the toolchain's folder for libraries.
  sed -i 's/%{!static:-rpath [^}]*}//' "$toolchain"/lib/gcc/*/*/specs
fi

export CUDAHOSTCXX=$CXX LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--gc-sections -s"
exec "$@"
