"""RoPE in Triton, in two geometries. Run it to export both for ropelab.

    python3 triton_rope.py FOLDER [ARCH]

It needs Triton, but neither PyTorch nor a GPU. A tensor is [tokens, heads, head_dim], contiguous
and paired by halves; the tables are [seq, pairs].
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from export_triton import compile_ahead, export


@triton.jit
def rotate(
    x: tl.tensor,
    y: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    present: tl.tensor,
    head_dim: int,
    pairs: int,
    direction: float,
    CHANNELS: tl.constexpr,
) -> None:
    """Rotates a column of heads; `x` and `y` point at their first channels."""
    for start in range(0, pairs, CHANNELS):
        i = start + tl.arange(0, CHANNELS)[None, :]
        inside = present & (i < pairs)
        a = tl.load(x + i, inside).to(tl.float32)
        b = tl.load(x + pairs + i, inside).to(tl.float32)
        c = tl.load(cos + i, i < pairs)
        s = tl.load(sin + i, i < pairs) * direction
        tl.store(y + i, c * a - s * b, inside)
        tl.store(y + pairs + i, c * b + s * a, inside)
    for start in range(0, head_dim - 2 * pairs, CHANNELS):
        i = 2 * pairs + start + tl.arange(0, CHANNELS)[None, :]
        inside = present & (i < head_dim)
        tl.store(y + i, tl.load(x + i, inside), inside)


@triton.jit
def rope(
    x: tl.tensor,
    y: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    heads: int,
    head_dim: int,
    pairs: int,
    seq: int,
    tokens_per_position: int,
    direction: float,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """A program takes HEADS heads of one token: one makes 1D blocks, and several make 2D ones."""
    groups = tl.cdiv(heads, HEADS)
    token = tl.program_id(0) // groups
    head = tl.program_id(0) % groups * HEADS + tl.arange(0, HEADS)[:, None]
    first = (token.to(tl.int64) * heads + head) * head_dim
    row = (token // tokens_per_position % seq).to(tl.int64) * pairs
    rotate(
        x + first,
        y + first,
        cos + row,
        sin + row,
        head < heads,
        head_dim,
        pairs,
        direction,
        CHANNELS,
    )


DTYPES = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}
# Heads in a block, and its warps.
BLOCKS = [(1, 1), (1, 2), (4, 1), (4, 2), (16, 4), (16, 8)]


def main(folder: Path, arch: int) -> None:
    kernels = []
    for dtype, triton_dtype in DTYPES.items():
        signature = dict.fromkeys(["x", "y"], f"*{triton_dtype}")
        signature |= dict.fromkeys(["cos", "sin"], "*fp32")
        signature |= dict.fromkeys(
            ["heads", "head_dim", "pairs", "seq", "tokens_per_position"], "i32"
        )
        signature["direction"] = "fp32"
        for heads, warps in BLOCKS:
            compiled = compile_ahead(
                rope,
                signature,
                constants={"HEADS": heads, "CHANNELS": 64},
                multiples_of_16=["x", "y", "cos", "sin", "head_dim", "pairs"],
                arch=arch,
                warps=warps,
            )
            kernels.append((f"rope_{dtype}_{heads}_{warps}", compiled))
    for label, compiled in kernels:
        export(compiled, folder, label)
    print(f"exported {len(kernels)} kernels for sm_{arch} to {folder}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 90)
