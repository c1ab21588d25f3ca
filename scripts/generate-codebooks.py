"""Writes the codebooks of the IQ1, IQ2 and IQ3 formats for the kernels, from the `gguf` package's description of them.

pip install gguf
python scripts/generate-codebooks.py
"""

from pathlib import Path

import numpy as np
from gguf import quants

HEADER = Path(__file__).resolve().parent.parent / "packages/native/cpp/recipe/formats/codebooks.h"


def level_numbers(format):
    """For each entry, which of the format's levels each of its weights has."""
    format.init_grid()
    return np.searchsorted(format.grid_map, format.grid.reshape(format.grid_shape))


def table(name, entries):
    """Weight j of an entry is the low nibble of byte j, and weight 4 + j the high nibble. 512 entries go two to a word."""
    shifts = np.array([0, 8, 16, 24, 4, 12, 20, 28])[: entries.shape[1]]
    packed = (entries << shifts).sum(axis=1)
    if len(packed) == 512:
        packed = packed[:256] | packed[256:] << (4 if entries.shape[1] == 4 else 2)
    words = [f"0x{word:08x}," for word in packed]
    lines = ["".join(words[first : first + 10]) for first in range(0, len(words), 10)]
    return f"TS_TABLE uint32_t {name}[{len(words)}] = {{\n" + "\n".join(lines) + "\n};\n\n"


tables = [table(f"{name}Codebook", level_numbers(getattr(quants, name))) for name in ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS")]
# IQ1 moves all the weights of an entry up or down by an eighth, so each entry is here twice.
ternary = 4 * level_numbers(quants.IQ1_S)
tables.append(table("IQ1Codebook", np.concatenate([ternary + 1, ternary])))

HEADER.write_text(f"""// Written by scripts/generate-codebooks.py. codebook_layout.h says what an entry holds. Do not edit.
// clang-format off
#pragma once

#include <cstdint>

#include "recipe/inline.h"

namespace tokenstep {{

{"".join(tables)}}}  // namespace tokenstep
""")
