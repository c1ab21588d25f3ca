#!/usr/bin/env bash
# Makes GGUF files of a SmolLM2 with llama.cpp's own tools, in bench/models.
#
#   LLAMA_CPP=/path/to/llama.cpp bench/make-gguf.sh [135M|360M|1.7B]
#
# LLAMA_CPP is a checkout in which llama-quantize is built. Python needs torch, transformers and sentencepiece.
set -euo pipefail
name=SmolLM2-${1:-360M}-Instruct
out=$(dirname "$0")/models
mkdir -p "$out"

folder=$(python3 -c "
from huggingface_hub import snapshot_download
print(snapshot_download('HuggingFaceTB/$name', allow_patterns=['*.json', 'merges.txt', 'model.safetensors'], ignore_patterns=['*/*']))")
python3 "$LLAMA_CPP/convert_hf_to_gguf.py" "$folder" --outtype f16 --outfile "$out/$name-F16.gguf"
for type in Q8_0 Q4_0 Q4_K_M; do
  "$LLAMA_CPP/build/bin/llama-quantize" "$out/$name-F16.gguf" "$out/$name-$type.gguf" "$type"
done
