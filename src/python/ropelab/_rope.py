"""RoPE for PyTorch's tensors."""

import json
import numbers
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ropelab import _eager, _lua
from ropelab._native import C, check
from ropelab._rope_launch import BINDING, TABLES, Request, find_plan, with_tables
from ropelab._rope_operator import apply

_OFFSET_LIMIT = 2**63
_PLAIN_CALL = "{}"
_TEMPORARY = re.compile(r"\S*/ropelab-config-\w+/config.json")


def _as_data(value: Any) -> Any:
    """For what JSON lacks. A plan copies its frequencies and factors."""
    if isinstance(value, torch.Tensor) and value.requires_grad:
        raise ValueError("frequencies get no gradient, so they must not require one")
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"an option holds a {type(value).__name__}, where plain data must go")
    return value.tolist()


def _has_fraction(value: Any) -> bool:
    is_list = isinstance(value, (list, tuple))  # noqa: UP038 (the compiler cannot trace a union)
    return any([_has_fraction(inner) for inner in value]) if is_list else isinstance(value, float)


def as_tensor(name: str, value: Any, x: torch.Tensor) -> torch.Tensor:
    if not isinstance(value, (list, tuple)):  # noqa: UP038
        expected = "an integer, a list or a tensor" if name == "offset" else "a tensor or a list"
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    dtype = torch.float64 if _has_fraction(value) else torch.int64
    return torch.tensor(value, dtype=dtype, device=x.device)


def split_offset(offset: Any, x: torch.Tensor) -> tuple[torch.Tensor | None, Any]:
    """An offset for each sequence, or else one for all."""
    if type(offset) is int:
        if not torch.compiler.is_compiling() and not -_OFFSET_LIMIT <= offset < _OFFSET_LIMIT:
            raise ValueError(f"offset must fit in 64 bits, and {offset} does not")
        return None, offset
    if isinstance(offset, torch.Tensor):
        return offset, 0
    if isinstance(offset, torch.SymInt):
        return None, offset
    if offset is None or isinstance(offset, numbers.Integral) and not isinstance(offset, bool):
        return None, int(offset or 0)
    return as_tensor("offset", offset, x), 0


def read_config(reader: str, config: Any, options: Mapping[str, Any]) -> Any:
    """What the Lua function of that name makes of a config. It reads only files."""
    read = _lua.planner.module("ropelab")[reader]
    if isinstance(config, str | os.PathLike):
        return read(os.fspath(config), options)
    if not isinstance(config, Mapping) and not hasattr(config, "to_dict"):
        raise TypeError(f"config must be a path or a config, not {type(config).__name__}")
    data = dict(config) if isinstance(config, Mapping) else config.to_dict()
    with tempfile.TemporaryDirectory(prefix="ropelab-config-") as folder:
        path = Path(folder, "config.json")
        path.write_text(json.dumps(data, default=str))
        return read(str(path), options)


def _targets(xs: Sequence[torch.Tensor], out: Any, inplace: Any) -> Sequence[torch.Tensor]:
    if not isinstance(inplace, bool):
        raise TypeError(f"inplace must be True or False, not {inplace!r}")
    if out is None:
        return xs
    if inplace:
        raise ValueError("out cannot go with inplace")
    targets = [out] if isinstance(out, torch.Tensor) else list(out)
    if len(targets) != len(xs):
        raise ValueError("out must have one tensor for each input")
    for x, y in zip(xs, targets, strict=True):
        if not isinstance(y, torch.Tensor):
            raise TypeError(f"out must hold tensors, not {type(y).__name__}")
        if y.shape != x.shape or y.dtype != x.dtype or y.device != x.device:
            raise ValueError("out must have the shape, dtype and device of its input")
    return targets


class Rope:
    """A plan, with the options and the fields of `rl.rope`. It cannot change."""

    head_dim: int
    rotary_dim: int
    rotary_offset: int
    pairing: str
    layout: str
    angles: str
    amplitude: float
    axes: int
    base: float | None
    scaling: Mapping[str, Any] | None
    sections: list[int] | None
    section_order: str | None
    section_freqs: str | None
    xpos: Mapping[str, float] | None

    def __init__(self, head_dim: int, **options: Any) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        tables = {name: options[name] for name in TABLES if name in options}
        _eager.require_tensors(**tables)
        plain = options | dict.fromkeys(tables, True) | {"head_dim": head_dim}
        self._plan = json.dumps(plain, sort_keys=True, default=_as_data)
        self._tables = list(tables.values())
        made = find_plan(self._plan, self._tables).lua
        self._text = repr(made)
        vars(self).update({name: made[name] for name in Rope.__annotations__})

    @classmethod
    def from_config(cls, config: Any, **options: Any) -> "Rope":
        """The plan of a model, as `rl.rope_from_config` reads it.

        `config` is a file, a model's folder, a dict, or a config of transformers or diffusers.
        """
        return cls._like(read_config("rope_from_config", config, options), options)

    @classmethod
    def _like(cls, plan: Any, given: Mapping[str, Any]) -> "Rope":
        """Tables are taken from `given`, so that autograd still knows them."""
        options = _lua.planner.module(BINDING).options(plan)
        rope = cls(**options | {name: given[name] for name in TABLES if name in options})
        rope._text = _TEMPORARY.sub("a config", repr(plan))
        return rope

    def replace(self, **changes: Any) -> "Rope":
        """A plan with other options, as `rope:with` gives. False removes one."""
        changed = _lua.planner.module(BINDING).ask(self._options(), "with", changes)
        return self._like(changed, self._options() | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Rope.__annotations__:
            raise AttributeError(f"a plan cannot change; rope.replace({name}=...) makes another")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return self._text

    def __call__(
        self,
        q: torch.Tensor,
        k: torch.Tensor | None = None,
        *,
        offset: Any = 0,
        positions: Any = None,
        cu_seqlens: Any = None,
        out: Any = None,
        inplace: bool = False,
        backward: bool = False,
        **options: Any,
    ) -> Any:
        """Rotates q, or q and k in one launch, and gives one tensor or two.

        The other options of a call are `grid`, `cp`, `impl` and `config`.
        """
        if not isinstance(q, torch.Tensor):
            raise TypeError(f"q must be a tensor, not {type(q).__name__}")
        if k is not None and not isinstance(k, torch.Tensor):
            raise TypeError(f"k must be a tensor, not {type(k).__name__}")
        if backward is not False and backward is not True:
            raise TypeError(f"backward must be True or False, not {backward!r}")
        offsets, offset = split_offset(offset, q)
        if positions is not None and not isinstance(positions, torch.Tensor):
            positions = as_tensor("positions", positions, q)
        if cu_seqlens is not None and not isinstance(cu_seqlens, torch.Tensor):
            cu_seqlens = as_tensor("cu_seqlens", cu_seqlens, q)

        xs = (q,) if k is None else (q, k)
        integers: list[int] = []
        reals: list[float] = []
        text = _eager.flatten(options, integers, reals) if options else _PLAIN_CALL
        places = offsets, positions, cu_seqlens, offset
        request = Request(self._plan, self._tables, *places, backward, text, integers, reals)
        is_new = out is None and inplace is False
        ys = apply(xs, request, None if is_new else _targets(xs, out, inplace))
        return ys[0] if k is None else (ys[0], ys[1])

    def _options(self) -> dict[str, Any]:
        return with_tables(self._plan, self._tables)

    def _ask(self, method: str, *arguments: Any) -> Any:
        return _lua.harness.module(BINDING).ask(self._options(), method, *arguments)

    def check(self, x: Any, y: Any, **options: Any) -> Any:
        """Judges y as the rotation of x, which may both be (q, k). Gives a verdict."""
        return self._ask("check", x, y, options)

    def explain(self, x: Any, y: Any, **options: Any) -> Any:
        """The same, with the cause of a failure and what to change."""
        return self._ask("explain", x, y, options)

    def reference(self, x: Any, **options: Any) -> Any:
        """The answer in f64, with no autograd."""
        return owned(self._ask("reference", x, options))

    def inv_freq(self, device: Any = "cpu") -> torch.Tensor:
        """The frequencies after scaling, in f64."""
        return self._ask("inv_freq", {"device": "cpu"}).to(device)

    def tables(self, n: int, dtype: torch.dtype = torch.float32, device: Any = None) -> Any:
        """cos and sin of positions 0 to n - 1, times the amplitude, each [n, rotary_dim / 2]."""
        home = self._tables[0].device if self._tables else torch.device("cpu")
        tables = owned(self._ask("tables", n, {"dtype": dtype, "device": home}))
        return tuple(table.to(device or home) for table in tables)

    @staticmethod
    def sync() -> None:
        """Waits for the GPUs, and raises any error that a kernel found, such as a bad boundary."""
        check(C.rl_sync())


def owned(result: Any) -> Any:
    """In PyTorch's memory, since ropelab's pool knows nothing of PyTorch's streams."""
    if isinstance(result, tuple):
        return tuple(map(owned, result))
    if not result.is_cuda:
        return result
    copy = result.clone()
    torch.cuda.current_stream(result.device).synchronize()
    return copy


_TRANSFORMERS_PLANS = {
    dim: json.dumps({"cos": True, "sin": True, "layout": layout, "sized_by_call": True})
    for dim, layout in ((1, "bhsd"), (2, "bshd"))
}


def apply_rotary_pos_emb(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, unsqueeze_dim: int = 1
) -> tuple[torch.Tensor, torch.Tensor]:
    """Stands in for the function of that name in transformers' Llama, and its many copies.

    `cos` and `sin` are [batch, seq, rotary_dim], where batch may be 1.
    """
    _eager.require_tensors(q=q, k=k, cos=cos, sin=sin)
    if unsqueeze_dim not in (1, 2):
        raise ValueError(f"unsqueeze_dim must be 1 or 2, not {unsqueeze_dim!r}")
    if cos.dim() != 3 or sin.dim() != 3:
        raise ValueError("cos and sin must be [batch, seq, rotary_dim]")
    if not q.dtype == k.dtype == cos.dtype == sin.dtype:  # as under autocast
        dtypes = [torch.promote_types(x.dtype, cos.dtype) for x in (q, k)]
        if dtypes[0] != dtypes[1]:
            raise ValueError(f"q and k must have one dtype, not {q.dtype} and {k.dtype}")
        q, k, cos, sin = (x.to(dtypes[0]) for x in (q, k, cos, sin))
    plan = _TRANSFORMERS_PLANS[unsqueeze_dim]
    ys = apply((q, k), Request(plan, [cos, sin], None, None, None, 0, False, _PLAIN_CALL, [], []))
    return ys[0], ys[1]
