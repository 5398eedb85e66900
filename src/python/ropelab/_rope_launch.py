"""Runs RoPE on plain tensors. Lua reads each set of options once, and C does the rest."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ropelab import _eager, _lua
from ropelab._native import C, address_of, check, ffi
from ropelab._slots import LEGACY_DEFAULT_STREAM, Slots, stream_of
from ropelab._tensors import describe
from ropelab._values import Slot

BINDING = "ropelab.ops.rope.binding"
TABLES = ("freqs", "cos", "sin", "cos_sin")

_MOST_PLANS, _MOST_CALLS = 256, 256

Tensors = Sequence[torch.Tensor]


class Request(NamedTuple):
    """All of a call but its inputs and outputs. These are the operators' arguments too."""

    plan: str  # JSON, in which each table is `true`
    tables: Tensors
    offsets: torch.Tensor | None
    positions: torch.Tensor | None
    cu_seqlens: torch.Tensor | None
    offset: int
    backward: bool
    options: str  # the others, with the next two, as _eager.flatten gives them
    integers: Sequence[int]
    reals: Sequence[float]


def with_tables(plan: str, tables: Sequence[Any]) -> dict[str, Any]:
    """A plan's options."""
    options = json.loads(plan)
    return options | dict(zip([name for name in TABLES if name in options], tables, strict=True))


class Plan:
    """It knows where its tables are, and does not hold them."""

    def __init__(self, plan: str, tables: Tensors, head_dim: int | None) -> None:
        views = [Slot(describe(ffi.new("rl_tensor *"), table)) for table in tables]
        options = with_tables(plan, views)
        if options.pop("sized_by_call", False):
            options |= {"head_dim": head_dim, "rotary_dim": tables[0].shape[-1]}
        self.lua, address = _lua.planner.module(BINDING).make(options)
        self.native = ffi.cast("rl_rope *", address)
        self.has_constants = not tables or "sections" in options or "xpos" in options


# A plan with constants on a GPU is never destroyed, since a CUDA graph may read them.
_lasting_plans: dict[Any, Plan] = {}
_passing_plans: dict[Any, Plan] = {}
_calls: dict[Any, "_Call"] = {}


def find_plan(plan: str, tables: Tensors, x: torch.Tensor | None = None) -> Plan:
    key: Any = plan
    if tables:
        forms = [(t.data_ptr(), t.shape, t.stride(), t.dtype, t.get_device()) for t in tables]
        key = plan, None if x is None else x.shape[-1:], *forms
    found = _lasting_plans.get(key) or _passing_plans.get(key)
    if not found:
        found = Plan(plan, tables, x.shape[-1] if x is not None and x.dim() else None)
        if len(_passing_plans) >= _MOST_PLANS:
            _passing_plans.clear()
        (_lasting_plans if found.has_constants else _passing_plans)[key] = found
    return found


class _Call:
    """An rl_rope_call, with room for its tensors: the inputs, any outputs, and the places."""

    def __init__(self, plan: Plan, request: Request, count: int, tensors: Tensors, inplace: bool):
        self.slots = Slots(len(tensors))
        self.slots.fill(tensors)
        self.native, self._grid = ffi.new("rl_rope_call *"), ffi.new("rl_rope_grid *")
        options = _eager.unflatten(request.options, request.integers, request.reals)
        slots = iter(self.slots)
        xs = [next(slots) for _ in range(count)]
        options |= {"inplace": True} if inplace else {"out": [next(slots) for _ in range(count)]}
        for name, place in zip(("offset", "positions", "cu_seqlens"), request[2:5], strict=True):
            if place is not None:
                options[name] = next(slots)
        write = _lua.planner.module(BINDING).write_call
        write(plan.lua, xs, options, address_of(self.native), address_of(self._grid))
        self.takes_stream = self.native.impl != C.RL_IMPL_UNFUSED


def launch(xs: Tensors, ys: Tensors | None, request: Request) -> None:
    """Rotates into `ys`, or without them in place."""
    text, tables, offsets, positions, ends, offset, backward, options, integers, reals = request
    plan = find_plan(text, tables, xs[0])
    tensors = [*xs, *ys] if ys else [*xs]
    for place in (offsets, positions, ends):
        if place is not None:
            tensors.append(place)
    present = len(xs), not ys, offsets is None, positions is None, ends is None
    key = text, options, present, *integers, *reals
    # Taken out while in use, so that no two threads share one.
    call = _calls.pop(key, None) or _Call(plan, request, len(xs), tensors, not ys)
    call.slots.fill(tensors)
    native = call.native
    native.offset, native.backward = offset, backward
    native.stream = stream_of(xs[0]) if xs[0].is_cuda else ffi.NULL
    if not call.takes_stream and address_of(native.stream) == LEGACY_DEFAULT_STREAM:
        native.stream = ffi.NULL  # ropelab's own, which is ordered with that one
    status = C.rl_rope_apply(plan.native, native)
    if len(_calls) >= _MOST_CALLS:
        _calls.clear()
    _calls[key] = call
    if status:
        check(status)


empty_like = functools.partial(torch.empty_like, memory_format=torch.contiguous_format)


def rotate(xs: Tensors, request: Request) -> list[torch.Tensor]:
    ys = [empty_like(x) for x in xs]
    launch(xs, ys, request)
    return ys
