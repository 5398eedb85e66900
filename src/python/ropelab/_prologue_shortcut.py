"""Eager calls of the prologue that nothing watches. Reading the keywords would take longer than
the launch, so it is done once for all calls that differ only in their tensors and offset."""

from collections.abc import Mapping
from typing import Any

import torch

from ropelab import _eager, _prologue_call
from ropelab._prologue_launch import launch
from ropelab._rope_launch import empty_like

_SCALARS = {type(None), bool, int, float, str, torch.dtype}
_MOST_SHORTCUTS = 256


def _signature(given: Mapping[str, Any], tensors: list[Any], parts: list[Any]) -> bool:
    """Lists the tensors, and all else that the reading depends on. False if it cannot."""
    for name, value in given.items():
        kind = type(value)
        if kind in _SCALARS:
            parts += name, kind, value
        elif isinstance(value, torch.Tensor):
            parts += name, value.dtype
            tensors.append(value)
        elif kind is dict and _signature(value, tensors, parts):
            parts += name, kind, len(value)
        else:
            return False
    return True


def _with_aliases(given: Mapping[str, Any]) -> dict[str, Any]:
    """So that a tensor which is given twice has two identities."""

    def alias(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.detach()
        return _with_aliases(value) if isinstance(value, dict) else value

    return {name: alias(value) for name, value in given.items()}


class _Shortcut:
    """A call, with the places of its tensors in the signature's list."""

    def __init__(self, prologue: Any, given: Mapping[str, Any]) -> None:
        given, tensors = _with_aliases(given), list[Any]()
        _signature(given, tensors, [])
        places, call = (
            {id(x): i for i, x in enumerate(tensors)},
            _prologue_call.read(prologue, 0, given),
        )
        self.given = [places[id(x)] for x in (*call.read.values(), *call.caches)]
        self.written = [places[id(x)] for x in (*call.caches, *call.targets.values())]
        self.outputs = [
            (places[id(call.targets[x])], None)
            if x in call.targets
            else (places[id(call.read["inputs." + x])], dtype)
            for x, dtype in call.dtypes.items()
        ]
        self.norm_and_names, self.options = call.request[2:4], call.request[5:]


_shortcuts: dict[Any, _Shortcut] = {}


def run(prologue: Any, offset: int, given: Mapping[str, Any]) -> list[torch.Tensor] | None:
    """The outputs, or None if the call must go the long way."""
    rope, tensors = prologue.rope, list[Any]()
    parts = [rope._plan, prologue._norm]
    if not _signature(given, tensors, parts):
        return None
    tensors += rope._tables
    if not _eager.is_unwatched(tensors) or _eager.is_differentiated(tensors):
        return None
    key = tuple(parts)
    shortcut = _shortcuts.get(key)
    if not shortcut:
        if len(_shortcuts) >= _MOST_SHORTCUTS:
            _shortcuts.clear()
        shortcut = _shortcuts[key] = _Shortcut(prologue, given)
    if shortcut.written:
        written = [tensors[i] for i in shortcut.written]
        _eager.require_writable(written, written)
        _eager.note_writes(written)
    ys = [empty_like(tensors[i], dtype=new) if new else tensors[i] for i, new in shortcut.outputs]
    request = rope._plan, rope._tables, *shortcut.norm_and_names, offset, *shortcut.options
    launch([tensors[i] for i in shortcut.given] + ys, request)
    return ys
