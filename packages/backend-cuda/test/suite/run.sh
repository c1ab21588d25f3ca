#!/usr/bin/env bash
# Tests the GPU, runs compute-sanitizer on the kernels, and measures. Arguments go to the benchmark, bench/gpu.ts. If
# none names a GGUF file, the real weights are the layers of SmolLM2 that the kit has.
set -euo pipefail
kit=$(cd "$(dirname "$0")" && pwd)
PATH="$kit:$PATH:/usr/local/cuda/bin"

# Nothing is timed yet, so the checks run side by side.
node "$kit/dist/suite.mjs" &
checks=($!)
if command -v compute-sanitizer >/dev/null; then
  for tool in memcheck initcheck racecheck synccheck; do
    compute-sanitizer --tool "$tool" --prefix "$tool:" --error-exitcode 1 node "$kit/dist/suite.mjs" \
      'self-check|reductions are|greedy chunks|chunk guesses|every candidate|gptoss.*by tiles|odd|crosses' &
    checks+=($!)
  done
else
  echo "compute-sanitizer was not found, and so was NOT run." >&2
fi
for check in "${checks[@]}"; do wait "$check"; done

[[ "$*" == *.gguf* ]] || set -- "$@" "$kit"/weights/*.gguf
node "$kit/dist/bench.mjs" "$@"
