"""How benchmark.py calls each implementation.

Each function takes a problem, builds its tables, and gives a binder. A binder takes one copy of
the input, and gives the call to time, which returns its outputs.
"""

import importlib
import math
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ropelab_torch
import torch
from cases import BASE, POSITION_LIMIT, Problem

Call = Callable[[], Sequence[torch.Tensor]]
Binder = Callable[[torch.Tensor], Call]


class Skip(Exception):
    """The implementation is absent, or has nothing for this case."""


class Absent(Skip):
    """The implementation does not import."""


def load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as problem:
        raise Absent(str(problem)) from problem


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise Skip(reason)


def load_for_gpu(module: str, problem: Problem) -> Any:
    loaded = load(module)
    interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    require(problem.device.type == "cuda" or interpreted, "needs a GPU")
    return loaded


def on_tensors(problem: Problem, rotate: Callable[..., Sequence[torch.Tensor]]) -> Binder:
    return lambda buffer: partial(rotate, *problem.tensors(buffer))


def copy(problem: Problem) -> Binder:
    if problem.device.type == "cpu":
        return lambda buffer: lambda: [buffer.clone()]
    kernel = load("copy_kernel").copy
    return lambda buffer: lambda: [kernel(buffer)]


def ropelab(problem: Problem, overlap: bool = False) -> Binder:
    case = problem.case
    rope = ropelab_torch.Rope(case.head_dim, rotary_dim=case.rotary_dim, base=BASE)
    positions = problem.positions if case.position_ids else None
    options = {"inplace": case.inplace, "backward": problem.backward, "overlap": overlap}

    def rotate(*xs: torch.Tensor) -> Sequence[torch.Tensor]:
        ys = rope(*xs, positions=positions, **options)
        return ys if len(xs) > 1 else [ys]

    return on_tensors(problem, rotate)


def ropelab_overlap(problem: Problem) -> Binder:
    require(problem.case.position_ids, "is meant for small batches")
    require(problem.device.type == "cuda", "needs a GPU")
    return ropelab(problem, overlap=True)


def rotate_halves(cos: torch.Tensor, sin: torch.Tensor, *xs: torch.Tensor) -> list[torch.Tensor]:
    """RoPE as models write it."""
    width, ys = cos.shape[-1], []
    for x in xs:
        turned = torch.cat((-x[..., width // 2 : width], x[..., : width // 2]), -1)
        y = x[..., :width] * cos + turned * sin
        ys.append(y if width == x.shape[-1] else torch.cat((y, x[..., width:]), -1))
    return ys


def eager(problem: Problem, rotate: Callable[..., list[torch.Tensor]] = rotate_halves) -> Binder:
    cos, sin = (table.repeat(1, 2)[:, None] for table in problem.tables(problem.case.dtype))
    rotate = partial(rotate, cos, -sin if problem.backward else sin)
    # Detached, or the compiler would treat Q and K as views that may alias.
    return lambda buffer: partial(rotate, *(x.detach() for x in problem.tensors(buffer)))


def compiled(problem: Problem) -> Binder:
    # Past a few shapes, a function is no longer recompiled.
    torch.compiler.reset()
    return eager(problem, torch.compile(rotate_halves, dynamic=False, fullgraph=True))


def two_tensors(xs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """For a kernel that needs both Q and K, a lone tensor is split into halves of its batch."""
    return xs if len(xs) == 2 else xs[0].chunk(2)


def liger(problem: Problem) -> Binder:
    case, module = problem.case, load_for_gpu("liger_kernel.ops.rope", problem)
    whole = case.rotary_dim == case.head_dim
    require(case.inplace or whole, "works in place, so it would not copy the other channels")
    cos, sin = (table.repeat(1, 2)[None] for table in problem.tables(case.dtype))
    kernel = module.rope_backward if problem.backward else module.rope_forward

    def rotate(*xs: torch.Tensor) -> Sequence[torch.Tensor]:
        q, k = (x.transpose(1, 2) for x in two_tensors(xs))
        return [y.transpose(1, 2) for y in kernel(q, k, cos, sin)[:2]]

    return on_tensors(problem, rotate)


def liger_strided(problem: Problem) -> Binder:
    module = load_for_gpu("liger_kernel.ops.rope", problem)
    require(hasattr(module, "_rope_strided"), "this Liger has no out-of-place kernel")
    require(not problem.case.inplace, "never works in place")
    options = (*problem.tables(torch.float32), problem.case.rotary_dim, 1, problem.backward)
    return on_tensors(problem, lambda *xs: module._rope_strided(*two_tensors(xs), *options))


def triton(problem: Problem) -> Binder:
    kernels = str(Path(__file__).resolve().parent.parent / "kernels")
    if kernels not in sys.path:
        sys.path.append(kernels)
    case, kernel = problem.case, load_for_gpu("triton_rope", problem).rope
    cos, sin = problem.tables(torch.float32)
    sizes = (case.head_dim, case.rotary_dim // 2, case.seq, 1, -1.0 if problem.backward else 1.0)

    def rotate(x: torch.Tensor) -> torch.Tensor:
        y, heads = x if case.inplace else torch.empty_like(x), x.shape[2]
        group, warps = (16, 4) if heads >= 16 else (4, 1) if heads >= 4 else (1, 1)
        grid = (case.batch * case.seq * math.ceil(heads / group),)
        kernel[grid](x, y, cos, sin, heads, *sizes, HEADS=group, CHANNELS=64, num_warps=warps)
        return y

    return on_tensors(problem, lambda *xs: [rotate(x) for x in xs])


def flashinfer(problem: Problem) -> Binder:
    case, module = problem.case, load_for_gpu("flashinfer.rope", problem)
    require(not problem.backward, "has no backward pass")
    require(case.dtype != torch.float32, "has no f32 kernel")
    angles = problem.angles_at(torch.arange(max(case.seq, POSITION_LIMIT), device=problem.device))
    cache = torch.cat((angles.cos(), angles.sin()), -1).float()
    positions = problem.positions.repeat(case.batch if len(case.heads) == 2 else case.batch // 2)

    def rotate(*xs: torch.Tensor) -> Sequence[torch.Tensor]:
        pair = two_tensors(xs)
        arguments = (positions, *(x.view(len(positions), -1) for x in pair), case.head_dim, cache)
        if case.inplace:
            module.apply_rope_with_cos_sin_cache_inplace(*arguments)
            return pair
        ys = module.apply_rope_with_cos_sin_cache(*arguments)
        return [y.view_as(x) for x, y in zip(pair, ys, strict=True)]

    return on_tensors(problem, rotate)


def flash_attn(problem: Problem) -> Binder:
    case, kernel = problem.case, load_for_gpu("flash_attn.ops.triton.rotary", problem).apply_rotary
    require(case.head_dim <= 256, "takes heads of up to 256 channels")
    cos, sin = problem.tables(case.dtype)
    options = {"inplace": case.inplace, "conjugate": problem.backward}
    return on_tensors(problem, lambda *xs: [kernel(x, cos, sin, **options) for x in xs])


def transformer_engine(problem: Problem) -> Binder:
    module = load_for_gpu("transformer_engine.pytorch.attention.rope", problem)
    # Reduced first, so that f32 holds the angles of distant positions.
    freqs = (problem.angles % math.tau).float().repeat(1, 2)[:, None, None]
    rotate = partial(module.apply_rotary_pos_emb, freqs=freqs, tensor_format="bshd", fused=True)

    def bind_backward(buffer: torch.Tensor) -> Call:
        gradients = problem.tensors(buffer)
        xs = [x.detach().requires_grad_() for x in gradients]
        ys = [rotate(x) for x in xs]
        return lambda: torch.autograd.grad(ys, xs, gradients, retain_graph=True)

    if problem.backward:
        return bind_backward
    return on_tensors(problem, lambda *xs: [rotate(x) for x in xs])


OURS: dict[str, Callable[[Problem], Binder]] = {
    "ropelab": ropelab,
    "overlap": ropelab_overlap,
    "copy": copy,
}
PEERS: dict[str, Callable[[Problem], Binder]] = {
    "eager": eager,
    "compile": compiled,
    "liger": liger,
    "liger_strided": liger_strided,
    "triton": triton,
    "flashinfer": flashinfer,
    "flash_attn": flash_attn,
    "transformer_engine": transformer_engine,
}
