"""What an operator must know before it runs: who is watching, and what autograd would refuse."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._C import _are_functorch_transforms_active as _is_transformed
from torch._C import _get_tracing_state, _has_torch_function, _len_torch_dispatch_stack
from torch.autograd import forward_ad

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def is_unwatched(tensors: Sequence[Any]) -> bool:
    """Whether the dispatcher would run only autograd and the kernel, and so can be skipped."""
    for x in tensors:
        if type(x) not in _PLAIN or not (x.is_cuda or x.is_cpu) or x.is_neg():
            return False
    return not (
        _len_torch_dispatch_stack()
        or _has_torch_function(tensors)
        or _get_tracing_state()
        or _is_transformed()
    )


def is_differentiated(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether any of them needs a gradient, or has a tangent."""
    if torch.is_grad_enabled():
        for x in tensors:
            if x.requires_grad:
                return True
    return forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(x).tangent is not None for x in tensors
    )


def require_tensors(**tensors: Any) -> None:
    for name, x in tensors.items():
        if x is not None and not isinstance(x, torch.Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(x).__name__}")


def refuse_transforms() -> None:
    if _is_transformed():
        raise RuntimeError("ropelab's operators do not support the transforms of torch.func")


def require_writable(targets: Sequence[torch.Tensor], sources: Sequence[torch.Tensor]) -> None:
    """Autograd refuses these too, but only when some of the memory has been overwritten."""
    for target, source in zip(targets, sources, strict=True):
        if target.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("an inference tensor can be overwritten only in inference mode")
        if not (torch.is_grad_enabled() and (target.requires_grad or source.requires_grad)):
            continue
        base = target if target._base is None else target._base
        if base.is_leaf and base.requires_grad:
            raise ValueError("cannot overwrite a leaf that requires grad, or a view of one")
        autograd = torch._C._autograd
        if target._is_view() and (
            autograd._get_creation_meta(target) != autograd.CreationMeta.DEFAULT
        ):
            raise ValueError(
                "autograd cannot follow a change to a view from split, chunk or unbind, or to one"
                " made without grad; take it with narrow or a slice, or call out of place"
            )


def note_writes(tensors: Sequence[torch.Tensor]) -> None:
    """Lets autograd see that a tensor which it has saved is out of date."""
    for x in tensors:
        if not x.is_inference():
            torch.autograd.graph.increment_version(x)


def flatten(value: Any, integers: list[Any], reals: list[float]) -> str:
    """Options as an operator's arguments: JSON, whose numbers go in lists so that they can vary
    in a compiled graph. In the JSON, 0 stands for the next integer and 1 for the next real."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else "true" if value else "false"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, (int, torch.SymInt)):  # noqa: UP038 (the compiler cannot trace a union)
        integers.append(value)
        return "0"
    if isinstance(value, float):
        reals.append(value)
        return "1"
    if isinstance(value, (list, tuple)):  # noqa: UP038
        return "[" + ",".join([flatten(inner, integers, reals) for inner in value]) + "]"
    if isinstance(value, Mapping):
        parts = [
            flatten(str(key), integers, reals) + ":" + flatten(inner, integers, reals)
            for key, inner in value.items()
        ]
        return "{" + ",".join(parts) + "}"
    raise TypeError(f"an option holds a {type(value).__name__}, where plain data must go")


def unflatten(text: str, integers: Sequence[int], reals: Sequence[float]) -> Any:
    sources: dict[str, Iterator[Any]] = {"0": iter(integers), "1": iter(reals)}
    return json.loads(text, parse_int=lambda kind: next(sources[kind]), strict=False)
