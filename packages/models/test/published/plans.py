"""python plans.py <folder of published config.json files> <folder to write>

For each config, writes a model folder whose safetensors file has the names and shapes that transformers gives the
model, and no data. plans.ts then checks that each gives a plan. The files are sparse, and take almost no space.
"""

import json
import shutil
import struct
import sys
from pathlib import Path

import torch
import transformers as tf
from transformers.core_model_loading import revert_weight_conversion

TOKENIZER = Path(__file__).resolve().parents[4] / "test/fixtures/tiny/llama/tokenizer.json"


def write_headers(tensors, path):
    header, end = {}, 0
    for name, tensor in tensors.items():
        dtype, size = ("BF16", 2) if tensor.is_floating_point() else ("I64", 8)
        header[name] = {"dtype": dtype, "shape": list(tensor.shape), "data_offsets": [end, end := end + size * tensor.numel()]}
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
        # The sizes of Qwen4's n-gram heads are read with its settings, and may not be 0.
        for name in [name for name in header if name.endswith("vocab_sizes")]:
            file.seek(8 + len(text) + header[name]["data_offsets"][0])
            file.write(struct.pack("<q", 1) * tensors[name].numel())


for source in sorted(Path(sys.argv[1]).glob("*.json")):
    folder = Path(sys.argv[2]) / source.stem
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder / "config.json")
    shutil.copy(TOKENIZER, folder)
    config = tf.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    auto = tf.AutoModelForImageTextToText if hasattr(config, "vision_config") else tf.AutoModelForCausalLM
    with torch.device("meta"):
        model = auto.from_config(config, trust_remote_code=False)
    tensors = {name: tensor for name, tensor in model.state_dict().items() if name not in model.all_tied_weights_keys}
    write_headers(revert_weight_conversion(model, tensors), folder / "model.safetensors")
