#!/usr/bin/env bash
# Makes the GGUF files that `npm run bench:embed` gives node-llama-cpp, with llama.cpp's converter, in bench/models/embed.
#
#   LLAMA_CPP=/path/to/llama.cpp bench/make-embed-gguf.sh
#
# Python needs torch, transformers and sentencepiece.
set -euo pipefail
name=all-MiniLM-L6-v2
out=$(dirname "$0")/models/embed
mkdir -p "$out"

folder=$(python3 -c "
from huggingface_hub import snapshot_download
print(snapshot_download('sentence-transformers/$name', allow_patterns=['*.json', 'model.safetensors']))")
for type in F32 Q8_0; do
  python3 "$LLAMA_CPP/convert_hf_to_gguf.py" "$folder" --outtype "$(tr A-Z a-z <<<$type)" --outfile "$out/$name-$type.gguf"
done
