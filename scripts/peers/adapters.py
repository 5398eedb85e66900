"""How each of the other RoPE kernels is called. peer.py makes implementations of them.

An adapter takes a `Setting` and the kernel's module, makes its tables, and gives
`kernel(xs, ys, backward)`. That writes `ys`, or returns outputs of its own.
"""

import math
from collections.abc import Callable
from importlib import metadata
from typing import Any

import torch
from peer import Kernel, Peer, Setting, Tensors, as_two


def rotate_halves(cos: torch.Tensor, sin: torch.Tensor, *xs: torch.Tensor) -> list[torch.Tensor]:
    """RoPE as models write it."""
    width, ys = cos.shape[-1], []
    for x in xs:
        turned = torch.cat((-x[..., width // 2 : width], x[..., : width // 2]), -1)
        y = x[..., :width] * cos + turned * sin
        ys.append(y if width == x.shape[-1] else torch.cat((y, x[..., width:]), -1))
    return ys


def eager(setting: Setting, _: Any, rotate: Callable[..., Tensors] = rotate_halves) -> Kernel:
    cos, sin = setting.tables(setting.dtype)
    spread = (-1, 1, 1) if setting.layout == "sbhd" else (-1, 1)
    cos, *sines = (setting.rows(t.repeat(1, 2)).unflatten(0, spread) for t in (cos, sin, -sin))
    return lambda xs, ys, backward: rotate(cos, sines[backward], *xs)


def compiled(setting: Setting, module: Any) -> Kernel:
    torch.compiler.reset()  # past a few shapes, a function is no longer recompiled
    return eager(setting, module, torch.compile(rotate_halves, dynamic=False, fullgraph=True))


def triton(setting: Setting, module: Any) -> Kernel:
    cos, sin = map(setting.rows, setting.tables("f32"))
    tokens_per_position = setting.batch if setting.layout == "sbhd" else 1
    sizes = setting.head_dim, setting.rotary_dim // 2, setting.seq, tokens_per_position

    def kernel(xs: Tensors, ys: Tensors, backward: bool) -> None:
        for x, y in zip(xs, ys, strict=True):
            heads, direction = x.shape[2], -1.0 if backward else 1.0
            group, warps = (16, 4) if heads >= 16 else (4, 1) if heads >= 4 else (1, 1)
            launch = module.rope[(setting.batch * setting.seq * math.ceil(heads / group),)]
            launch(
                x, y, cos, sin, heads, *sizes, direction, HEADS=group, CHANNELS=64, num_warps=warps
            )

    return kernel


def liger(setting: Setting, module: Any) -> Kernel:
    cos, sin = (setting.rows(t.repeat(1, 2))[None] for t in setting.tables(setting.dtype))

    def kernel(_: Tensors, ys: Tensors, backward: bool) -> None:
        q, k = (y.transpose(1, 2) for y in as_two(ys))
        (module.rope_backward if backward else module.rope_forward)(q, k, cos, sin)

    return kernel


def liger_strided(setting: Setting, module: Any) -> Kernel:
    options = *map(setting.rows, setting.tables("f32")), setting.rotary_dim, 1
    return lambda xs, ys, backward: module._rope_strided(*as_two(xs), *options, backward)


def flashinfer(setting: Setting, module: Any) -> Kernel:
    cache = torch.cat(tuple(setting.tables("f32")), -1)
    ids = setting.rows(torch.arange(len(cache), device=cache.device))
    ids = ids if setting.has_ids else ids.repeat(setting.batch)

    def kernel(xs: Tensors, _: Tensors, backward: bool) -> Tensors | None:
        q, k = (x.flatten(0, 1).flatten(1) for x in as_two(xs))
        arguments = ids[: len(q)], q, k, setting.head_dim, cache
        if not setting.inplace:
            return module.apply_rope_with_cos_sin_cache(*arguments)
        module.apply_rope_with_cos_sin_cache_inplace(*arguments)
        return None

    return kernel


def flash_attn(setting: Setting, module: Any) -> Kernel:
    cos, sin = map(setting.rows, setting.tables(setting.dtype))
    return lambda xs, ys, backward: [
        module.apply_rotary(x, cos, sin, inplace=setting.inplace, conjugate=backward) for x in xs
    ]


def transformer_engine(setting: Setting, module: Any) -> Kernel:
    # Reduced first, so that f32 holds the angles of distant positions.
    cos, sin = setting.tables("f64")
    freqs = torch.atan2(sin, cos).float().repeat(1, 2)
    # Its backward kernel is the forward one with the sines negated.
    angles = [setting.rows(table)[:, None, None] for table in (freqs, -freqs)]
    options = {"tensor_format": setting.layout, "fused": True}
    return lambda xs, ys, backward: [
        module.apply_rotary_pos_emb(x, angles[backward], **options) for x in xs
    ]


def another_build(setting: Setting, module: Any, overlap: bool = False) -> Kernel:
    """ropelab's own kernel, from the folder in ROPELAB_HOME."""
    plan = {"rotary_dim": setting.rotary_dim, "layout": setting.layout, "base": setting.plan.base}
    rope = module.Rope(setting.head_dim, **plan)
    ids = setting.rows(torch.arange(setting.table_rows, device=setting.torch_device))
    call = {"positions": ids if setting.has_ids else None, "inplace": setting.inplace}

    def kernel(xs: Tensors, _: Tensors, backward: bool) -> Tensors:
        made = rope(*xs, backward=backward, overlap=overlap, **call)
        return made if len(xs) > 1 else [made]

    return kernel


def pairs_up(setting: Setting) -> bool:
    return setting.layout == "bshd" and (setting.has_k or setting.batch % 2 == 0)


NEEDS_TWO = {"needs bshd, with Q and K or an even batch": pairs_up}

PEERS = {
    "ropelab": Peer(another_build, "ropelab_torch", arithmetic="exact", needs_gpu=False),
    "overlap": Peer(
        lambda setting, module: another_build(setting, module, overlap=True),
        "ropelab_torch",
        arithmetic="exact",
        needs_gpu=False,
        limits={
            "is meant for small batches": lambda s: s.has_ids,
            "needs a GPU": lambda s: s.torch_device != "cpu",
        },
    ),
    "eager": Peer(eager, needs_gpu=False),
    "compile": Peer(compiled, needs_gpu=False),
    "liger": Peer(
        liger,
        "liger_kernel.ops.rope",
        only_in_place=True,
        limits=NEEDS_TWO
        | {
            "works in place, so it would not copy the other channels": lambda s: (
                s.inplace or s.rotary_dim == s.head_dim
            )
        },
    ),
    "liger_strided": Peer(
        liger_strided,
        "liger_kernel.ops.rope:_rope_strided",
        limits=NEEDS_TWO | {"never works in place": lambda s: not s.inplace},
    ),
    "triton": Peer(triton, "triton_rope", arithmetic="f32_angles"),
    "flashinfer": Peer(
        flashinfer,
        "flashinfer.rope",
        has_backward=False,
        limits=NEEDS_TWO | {"has no f32 kernel": lambda s: s.dtype != "f32"},
    ),
    "flash_attn": Peer(
        flash_attn,
        "flash_attn.ops.triton.rotary",
        limits={
            "takes bshd, with heads of up to 256": lambda s: (
                s.layout == "bshd" and s.head_dim <= 256
            )
        },
    ),
    "transformer_engine": Peer(
        transformer_engine, "transformer_engine.pytorch.attention.rope", arithmetic="f32_angles"
    ),
}
PEERS["pytorch"] = PEERS["eager"]


def describe(name: str, device: str) -> tuple[dict[str, Any] | None, str | None]:
    return PEERS[name].describe(device)


def versions() -> str:
    names = ("triton", "liger-kernel", "flashinfer-python", "flash-attn", "transformer-engine")
    found = {name: d.version for name in names for d in metadata.distributions(name=name)}
    return ", ".join(f"{k} {v}" for k, v in ({"torch": torch.__version__} | found).items())
