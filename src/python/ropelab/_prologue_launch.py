"""Runs the prologue on plain tensors, in the way that _rope_launch.py runs RoPE."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ropelab import _eager, _lua
from ropelab._native import C, address_of, check, ffi
from ropelab._rope_launch import Plan, Tensors, find_plan, with_tables
from ropelab._slots import Slots, stream_of
from ropelab._tensors import describe

BINDING = "ropelab.ops.prologue.binding"

_MOST_CALLS = 256


class Request(NamedTuple):
    """All of a call but its tensors. These are the operators' arguments too."""

    plan: str
    tables: Tensors
    norm: str  # JSON
    names: str  # where each tensor goes in Lua's arguments, as in "inputs.q options.out.q"
    offset: int
    options: str  # the others, with the next two, as _eager.flatten gives them
    integers: Sequence[int]
    reals: Sequence[float]


def _arguments(request: Request, tensors: Any) -> dict[str, Any]:
    given = {"options": _eager.unflatten(request.options, request.integers, request.reals)}
    for name, tensor in zip(request.names.split(), tensors, strict=True):
        *path, last = name.split(".")
        holder = given
        for key in path:
            holder = holder.setdefault(key, {})
        holder[last] = tensor
    return given


class _Call:
    """An rl_prologue_call, with all that it points to."""

    def __init__(self, plan: Plan, request: Request, tensors: Tensors) -> None:
        self.slots = Slots(len(tensors))
        self.slots.fill(tensors)
        given, norm = _arguments(request, self.slots), json.loads(request.norm)
        self.is_fused = given["options"].get("impl", "fused") == "fused"
        kinds = {
            "call": "prologue_call",
            "rotation": "rope_call",
            "grid": "rope_grid",
            "norm": "norm",
        }
        self._structs = {name: ffi.new(f"rl_{kind} *") for name, kind in kinds.items()}
        addresses = {name: address_of(struct) for name, struct in self._structs.items()}
        _lua.planner.module(BINDING).write_call(plan.lua, norm, given, addresses)
        self.native, self.rotation = self._structs["call"], self._structs["rotation"]
        self.norm = self._structs["norm"] if norm else ffi.NULL

    def add_workspace(self, plan: Plan, device: torch.device) -> Any:
        """Gives what must last until the launch."""
        choice = ffi.new("rl_prologue_choice *")
        self.native.workspace = self.rotation.stream = ffi.NULL
        check(C.rl_prologue_choose(plan.native, self.norm, self.native, choice))
        if not choice.workspace_floats:
            return None
        floats = torch.empty(choice.workspace_floats, dtype=torch.float32, device=device)
        self.native.workspace = view = describe(ffi.new("rl_tensor *"), floats)
        return floats, view


_calls: dict[Any, _Call] = {}


def _run_in_lua(tensors: Tensors, request: Request) -> None:
    given = _arguments(request, tensors)
    options = given["options"] | ({"offset": request.offset} if request.offset else {})
    direction = ("backward", given["inputs"], given["gradients"]) if "gradients" in given else None
    rope, norm = with_tables(request.plan, request.tables), json.loads(request.norm)
    _lua.planner.module(BINDING).ask(
        rope, norm, *direction or ("forward", given["inputs"]), options
    )


def launch(tensors: Tensors, request: Sequence[Any]) -> None:
    """`request` has the fields of a Request."""
    text, tables, norm, names, offset, options, integers, reals = request
    plan, key = find_plan(text, tables), (text, norm, names, options, *integers, *reals)
    # Taken out while in use, so that no two threads share one.
    call = _calls.pop(key, None) or _Call(plan, Request(*request), tensors)
    if not call.is_fused:
        return _run_in_lua(tensors, Request(*request))
    call.slots.fill(tensors)
    first, rotation = tensors[0], call.rotation
    rotation.offset = offset
    workspace = rotation.backward and call.add_workspace(plan, first.device)
    rotation.stream = stream_of(first) if first.is_cuda else ffi.NULL
    status = C.rl_prologue_apply(plan.native, call.norm, call.native)
    del workspace
    if len(_calls) >= _MOST_CALLS:
        _calls.clear()
    _calls[key] = call
    if status:
        check(status)
