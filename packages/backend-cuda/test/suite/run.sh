#!/usr/bin/env bash
# Tests the GPU, runs compute-sanitizer on the kernels, and times a model. Arguments go to the benchmark.
set -euo pipefail
cd "$(dirname "$0")"
PATH="$PWD:$PATH:/usr/local/cuda/bin"

node dist/suite.mjs

if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck initcheck racecheck synccheck; do
    echo "compute-sanitizer: $tool"
    compute-sanitizer --tool "$tool" --error-exitcode 1 node dist/suite.mjs 'self-check|reductions are|chunk waits|odd|crosses'
  done
else
  echo "compute-sanitizer was not found, and so was NOT run." >&2
fi

node dist/bench.mjs "$@"
