"""Times a random Llama in bfloat16, for pytorch.ts. On a GPU, `generate` compiles its decode for a static cache."""

import json
import sys
import time

try:
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache
except ImportError as error:
    sys.exit(f"PyTorch is NOT timed: {error}")
if not torch.cuda.is_available():
    sys.exit("PyTorch is NOT timed: it finds no GPU.")

sizes = json.loads(sys.argv[1])
tokens = sizes["tokens"]
config = LlamaConfig(
    vocab_size=sizes["vocabulary"],
    num_hidden_layers=sizes["layers"],
    hidden_size=sizes["hidden"],
    intermediate_size=sizes["width"],
    num_attention_heads=sizes["heads"],
    num_key_value_heads=sizes["keyHeads"],
    max_position_embeddings=32 * tokens,
    eos_token_id=None,
)
torch.set_default_device("cuda")
model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
torch.set_default_device("cpu")
cache = StaticCache(config=config, max_cache_len=2 * tokens + 64)


def seconds(work):
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def prompt(length):
    return torch.randint(sizes["vocabulary"], (1, length), device=model.device)


def generate(count):
    cache.reset()
    model.generate(prompt(33), past_key_values=cache, max_new_tokens=count, do_sample=False)


def prefill_rate(length):
    return length / seconds(lambda: model(prompt(length), logits_to_keep=1))


@torch.no_grad()
def rates():
    decode = 2 * tokens / (seconds(lambda: generate(2 * tokens + 1)) - seconds(lambda: generate(1)))
    return [decode, prefill_rate(4 * tokens), prefill_rate(32 * tokens)]


rates()
print("ready", flush=True)
for _ in sys.stdin:
    print(json.dumps(rates()), flush=True)
