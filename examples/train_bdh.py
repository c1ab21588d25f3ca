"""Trains a small BDH (Dragon Hatchling) on the bytes of a file, and saves it as a folder that tokenstep loads.

pip install torch safetensors
python examples/train_bdh.py book.txt my-bdh
npx tokenstep run my-bdh 'Once upon a time'
"""

import argparse
import json
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file


class Bdh(torch.nn.Module):
    """The form for training, which takes a whole text at once. tokenstep runs the recurrence that equals it."""

    def __init__(self, config):
        super().__init__()
        self.config = config
        size, heads, vocab = config["n_embd"], config["n_head"], config["vocab_size"]
        neurons = config["mlp_internal_dim_multiplier"] * size // heads
        random = lambda *shape: torch.nn.Parameter(0.02 * torch.randn(shape))
        self.embed = torch.nn.Embedding(vocab, size)
        self.encoder, self.encoder_v = random(heads, size, neurons), random(heads, size, neurons)
        self.decoder, self.lm_head = random(heads * neurons, size), random(size, vocab)

    def forward(self, tokens):
        heads, size, neurons = self.encoder.shape
        positions = torch.arange(tokens.shape[1])
        age = positions[:, None] - positions
        if self.config["position_encoding"] == "rotary":
            angles = positions[:, None] * 65536.0 ** (-torch.arange(0, neurons, 2, dtype=torch.float64) / neurons)
            turns = torch.exp(1j * angles).cfloat()
            rotate = lambda q: torch.view_as_real(torch.view_as_complex(q.unflatten(-1, (-1, 2))) * turns).flatten(-2)
            memory = age > 0
        else:
            slopes = torch.tensor(self.config.get("decay_slopes") or [2 ** (-head / heads) for head in range(heads)])
            rotate = lambda q: q
            memory = (age > 0) * torch.exp(-slopes[:, None, None] * age.abs())

        norm = lambda x: F.layer_norm(x, [size])
        x = norm(self.embed(tokens))[:, None]  # batch, 1, time, size
        for _ in range(self.config["n_layer"]):
            q = (x @ self.encoder).relu()  # batch, heads, time, neurons
            r = rotate(q)
            recalled = (r @ r.mT * memory) @ x  # batch, heads, time, size
            y = q * (norm(recalled) @ self.encoder_v).relu()
            x = norm(x + norm(y.transpose(1, 2).flatten(2) @ self.decoder)[:, None])
        return x[:, 0] @ self.lm_head

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        save_file(self.state_dict(), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"model_type": "bdh", **self.config}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--position", choices=["rotary", "decay"], default="decay")
    for name, default in {"layers": 4, "size": 64, "heads": 4, "multiplier": 16, "steps": 500, "batch": 8, "length": 128}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()

    data = torch.tensor(list(options.text.read_bytes()))
    if len(data) <= options.length:
        parser.error(f"{options.text} has {len(data)} bytes: give a longer text, or a smaller --length")
    torch.manual_seed(0)
    shape = {"n_layer": options.layers, "n_embd": options.size, "n_head": options.heads, "vocab_size": 256}
    model = Bdh({**shape, "mlp_internal_dim_multiplier": options.multiplier, "position_encoding": options.position})
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)
    passages = data.unfold(0, options.length + 1, 1)
    for step in range(1, options.steps + 1):
        batch = passages[torch.randint(len(passages), (options.batch,))]
        loss = F.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: {loss.item():.3f} nats a byte")
    model.save(options.folder)


if __name__ == "__main__":
    main()
