"""Other RoPE kernels, as implementations for ropelab. register.lua is the Lua side.

Each adapter takes a problem, makes its tables, and gives `kernel(xs, ys, backward)`. A kernel
writes `ys`, or returns outputs of its own, which are then copied there outside the timing.
"""

import importlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Tensors = Sequence[torch.Tensor]
Kernel = Callable[[Tensors, Tensors, bool], Tensors | None]

sys.path.append(str(Path(__file__).resolve().parent.parent / "kernels"))


def is_timed(x: torch.Tensor) -> bool:
    """On a GPU, a sweep times a graph, and checks calls outside it."""
    return x.is_cuda and torch.cuda.is_current_stream_capturing()


def along_tokens(table: torch.Tensor, problem: Any) -> torch.Tensor:
    return table[:, None, None] if problem.rope.layout == "sbhd" else table[:, None]


def rotate_halves(cos: torch.Tensor, sin: torch.Tensor, *xs: torch.Tensor) -> list[torch.Tensor]:
    """RoPE as models write it."""
    width, ys = cos.shape[-1], []
    for x in xs:
        turned = torch.cat((-x[..., width // 2 : width], x[..., : width // 2]), -1)
        y = x[..., :width] * cos + turned * sin
        ys.append(y if width == x.shape[-1] else torch.cat((y, x[..., width:]), -1))
    return ys


def tables(problem: Any, dtype: str) -> Any:
    return problem.rope.tables(problem.seq, dtype=dtype, device=problem.device)


def pytorch(problem: Any, _: Any) -> Kernel:
    cos, sin = (along_tokens(t.repeat(1, 2), problem) for t in tables(problem, problem.dtype))
    sines = sin, -sin
    return lambda xs, ys, backward: rotate_halves(cos, sines[backward], *xs)


def triton(problem: Any, module: Any) -> Kernel:
    plan, (cos, sin) = problem.rope, tables(problem, "f32")
    tokens_per_position = problem.batch if plan.layout == "sbhd" else 1
    sizes = plan.head_dim, plan.rotary_dim // 2, problem.seq, tokens_per_position

    def kernel(xs: Tensors, ys: Tensors, backward: bool) -> None:
        for x, y in zip(xs, ys, strict=True):
            heads, direction = x.shape[2], -1.0 if backward else 1.0
            group, warps = (16, 4) if heads >= 16 else (4, 1) if heads >= 4 else (1, 1)
            launch = module.rope[(problem.batch * problem.seq * math.ceil(heads / group),)]
            launch(
                x, y, cos, sin, heads, *sizes, direction, HEADS=group, CHANNELS=64, num_warps=warps
            )

    return kernel


def transformer_engine(problem: Any, module: Any) -> Kernel:
    # Reduced first, so that f32 holds the angles of distant positions.
    cos, sin = tables(problem, "f64")
    freqs = torch.atan2(sin, cos).float().repeat(1, 2)[:, None, None]
    # Its backward kernel is the forward one with the sines negated.
    angles, options = (freqs, -freqs), {"tensor_format": problem.rope.layout, "fused": True}
    return lambda xs, ys, backward: [
        module.apply_rotary_pos_emb(x, angles[backward], **options) for x in xs
    ]


@dataclass(frozen=True)
class Peer:
    adapter: Callable[[Any, Any], Kernel]
    module: str = "torch"
    arithmetic: str = "f32_angles"
    needs_gpu: bool = True

    def supports(self, problem: Any) -> tuple[bool, str]:
        plan = problem.rope
        usual = plan.pairing == "half" and plan.rotary_offset == 0 and plan.amplitude == 1
        is_usual = usual and plan.layout in ("bshd", "sbhd") and plan.axes == 1
        return problem.plain and is_usual, "takes plain problems in bshd or sbhd, paired by halves"

    def prepare(self, problem: Any) -> Callable[..., None]:
        kernel = self.adapter(problem, importlib.import_module(self.module))
        # Held, or every call would be given the same memory, and write to the cache.
        held: dict[int, Any] = {}

        def rotate(xs: Tensors, ys: Tensors, backward: bool) -> None:
            held.pop(ys[0].data_ptr(), None)
            made = kernel(xs, ys, backward)
            if made and is_timed(xs[0]):
                held[ys[0].data_ptr()] = made
            elif made:
                for y, output in zip(ys, made, strict=True):
                    y.copy_(output)

        return rotate


PEERS = {
    "pytorch": Peer(pytorch, arithmetic="dtype", needs_gpu=False),
    "triton": Peer(triton, "triton_rope"),
    "transformer_engine": Peer(transformer_engine, "transformer_engine.pytorch.attention.rope"),
}


def describe(name: str, device: str) -> tuple[dict[str, Any] | None, str | None]:
    """What rl.register_rope needs of a peer, or why it is absent."""
    peer = PEERS[name]
    if device != "cpu" and not torch.cuda.is_available():
        return None, "this PyTorch cannot use the GPU"
    if device == "cpu" and peer.needs_gpu and os.environ.get("TRITON_INTERPRET") != "1":
        return None, "needs a GPU"
    try:
        importlib.import_module(peer.module)
    except (ImportError, OSError, RuntimeError) as problem:
        return None, str(problem)
    functions = {"supports": peer.supports, "prepare": peer.prepare}
    return functions | {"arithmetic": peer.arithmetic}, None
