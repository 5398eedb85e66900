"""From the keywords of a call of the prologue to the operators' arguments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ropelab import _eager
from ropelab._prologue_launch import Request
from ropelab._rope import as_tensor, split_offset
from ropelab._tensors import DTYPE_NAMES

_TENSORS = ("q", "k", "v")
_INPUTS = (*_TENSORS, "q_weight", "q_bias", "k_weight", "k_bias", "v_weight", "v_bias")
_MAY_BE_LISTS = ("positions", "cu_seqlens", "slots")

_Named = dict[str, torch.Tensor]


class Call(NamedTuple):
    read: _Named  # by their names in the request
    caches: list[torch.Tensor]
    dtypes: dict[str, torch.dtype]  # of each output
    targets: _Named  # the outputs that are not new
    request: Request


def _take_tensors(options: Mapping[str, Any], path: str, x: torch.Tensor, tensors: _Named) -> Any:
    """Moves the options that are tensors into `tensors`, and gives the others."""
    others = {}
    for name, value in options.items():
        if isinstance(value, torch.Tensor):
            tensors[path + name] = value
        elif value is not None and name in _MAY_BE_LISTS:
            tensors[path + name] = as_tensor(name, value, x)
        elif value is not None:
            others[name] = value
    return others


def _dtype(name: str, value: Any) -> torch.dtype:
    if isinstance(value, torch.dtype):
        return value
    if value not in DTYPE_NAMES:
        raise ValueError(f"{name} must be a dtype, not {value!r}")
    return DTYPE_NAMES[value]


def _take_dtypes(
    inputs: _Named, out: _Named, cache: Any, normed: Any, options: dict[str, Any]
) -> dict[str, torch.dtype]:
    dtypes = {}
    for x in _TENSORS:
        wanted = options.pop(x + "_dtype", None)
        if x not in inputs:
            if wanted is not None or x in out:
                raise ValueError(f"{x}_dtype and an output for {x} need an input {x}")
            continue
        changes = x != "v" or x in normed or options.get(x + "_scale") is not None
        if wanted is not None:
            dtypes[x] = _dtype(x + "_dtype", wanted)
        elif x in out or changes and cache.get(x) is None:
            dtypes[x] = out.get(x, inputs[x]).dtype
    return dtypes


def _take_dict(name: str, options: dict[str, Any]) -> Any:
    value = options.pop(name, None)
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
    return value


def read(prologue: Any, offset: Any, given: Mapping[str, Any]) -> Call:
    options = dict(given)
    inputs = {name: options.pop(name, None) for name in _INPUTS}
    inputs = {name: x for name, x in inputs.items() if x is not None}
    if not any([x in inputs for x in _TENSORS]):
        raise ValueError("the prologue needs one of q, k and v")
    cache, out = _take_dict("cache", options), _take_dict("out", options)
    inplace = options.pop("inplace", False)
    if not isinstance(inplace, bool):
        raise TypeError(f"inplace must be True or False, not {inplace!r}")
    targets = {name: y for name, y in (out or {}).items() if y is not None}
    if any([name not in _TENSORS for name in targets]):
        raise ValueError("the keys of out must be among q, k and v")
    _eager.require_tensors(**inputs)
    _eager.require_tensors(**targets)
    dtypes = _take_dtypes(inputs, targets, cache or {}, prologue._normed, options)
    for x, dtype in dtypes.items():
        if inplace and x not in targets:
            targets[x] = inputs[x]
        if x in targets and (targets[x].dtype != dtype or targets[x].shape != inputs[x].shape):
            raise ValueError(f"the output for {x} must be {dtype}, in the shape of {x}")

    first = next(iter(inputs.values()))
    options["offset"], offset = split_offset(offset, first)
    tensors = {"inputs." + name: x for name, x in inputs.items()}
    options = _take_tensors(options, "options.", first, tensors)
    if cache is not None:
        options["cache"] = _take_tensors(cache, "options.cache.", first, tensors)
    cached = [name for name in ("options.cache.k", "options.cache.v") if name in tensors]
    caches = [tensors.pop(name) for name in cached]

    integers: list[int] = []
    reals: list[float] = []
    text, rope = _eager.flatten(options, integers, reals), prologue.rope
    names = " ".join([*tensors, *cached, *["options.out." + x for x in dtypes]])
    request = Request(
        rope._plan, rope._tables, prologue._norm, names, offset, text, integers, reals
    )
    return Call(tensors, caches, dtypes, targets, request)
