"""RoPE as PyTorch's operators `ropelab::rope` and `ropelab::rope_`, and its derivatives."""

from collections.abc import Callable
from typing import Any

import torch

from ropelab import _eager
from ropelab._rope_launch import Request, Tensors, empty_like, launch, rotate

_REQUEST = (
    "str plan, Tensor[] tables, Tensor? offsets, Tensor? positions, Tensor? cu_seqlens, "
    "SymInt offset, bool backward, str options, SymInt[] integers, float[] reals"
)

_library = torch.library.Library("ropelab", "FRAGMENT")
_library.define(f"rope(Tensor[] xs, {_REQUEST}) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag)
_library.define(
    f"rope_(Tensor(a!) q, Tensor(b!)? k, {_REQUEST}) -> ()", tags=torch.Tag.pt2_compliant_tag
)


def side_inputs(request: Request) -> list[torch.Tensor]:
    return [*request.tables, *[x for x in request[2:5] if x is not None]]


def require_constant(request: Request) -> None:
    if _eager.is_differentiated(side_inputs(request)):
        raise ValueError("tables and positions get no gradient or tangent here; detach them")


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Any, request: Request, *xs: torch.Tensor) -> Any:
        ys = run(xs, request)
        saved = (*request[2:5], *request.tables)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.rest = request.plan, request[5:]
        return tuple(ys)

    @staticmethod
    def _request(ctx: Any) -> Request:
        (plan, rest), saved = ctx.rest, ctx.saved_tensors
        return Request(plan, list(saved[3:]), *saved[:3], *rest)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        request = _Rotation._request(ctx)
        return None, None, *apply(gradients, request._replace(backward=not request.backward))

    @staticmethod
    def jvp(ctx: Any, _run: None, _request: None, *tangents: torch.Tensor) -> Any:
        return tuple(apply(tangents, _Rotation._request(ctx)))


def _differentiably(run: Callable[..., Tensors], xs: Tensors, request: Request) -> Tensors:
    if not _eager.is_differentiated(xs):
        return run(xs, request)
    ys = _Rotation.apply(run, request, *xs)
    # A frozen K stays frozen.
    pairs = zip(xs, ys, strict=True)
    return [y if _eager.is_differentiated((x,)) else y.detach() for x, y in pairs]


def _below_autograd(xs: Tensors, request: Request) -> Tensors:
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.ropelab.rope.default(list(xs), *request)


def _autograd(xs: Tensors, *arguments: Any) -> Tensors:
    request = Request(*arguments)
    require_constant(request)
    return _differentiably(_below_autograd, xs, request)


def _autograd_in_place(q: torch.Tensor, k: torch.Tensor | None, *arguments: Any) -> None:
    xs = [q] if k is None else [q, k]
    if _eager.is_differentiated([*xs, *side_inputs(Request(*arguments))]):
        raise RuntimeError("ropelab::rope_ has no derivative; use ropelab::rope")
    with torch._C._AutoDispatchBelowAutograd():
        torch.ops.ropelab.rope_.default(q, k, *arguments)


def _in_place(q: torch.Tensor, k: torch.Tensor | None, *arguments: Any) -> None:
    xs = [q] if k is None else [q, k]
    _eager.require_writable(xs, xs)
    _eager.note_writes(xs)
    launch(xs, None, Request(*arguments))


_library.impl("rope", lambda xs, *rest: rotate(xs, Request(*rest)), "CompositeExplicitAutograd")
_library.impl("rope", _autograd, "Autograd")
_library.impl("rope_", _in_place, "CompositeExplicitAutograd")
_library.impl("rope_", _autograd_in_place, "Autograd")
torch.library.register_fake("ropelab::rope", lambda xs, *_: [*map(empty_like, xs)], lib=_library)
torch.library.register_fake("ropelab::rope_", lambda *_: None, lib=_library)


def _through_operators(xs: Tensors, request: Request, targets: Tensors | None) -> Tensors:
    if targets is xs and not _eager.is_differentiated(xs):
        torch.ops.ropelab.rope_.default(xs[0], xs[1] if len(xs) > 1 else None, *request)
        return xs
    return _copied(torch.ops.ropelab.rope.default(list(xs), *request), targets)


def _copied(ys: Tensors, targets: Tensors | None) -> Tensors:
    """Under autograd a write is a copy, whose derivative PyTorch knows for any view."""
    return ys if targets is None else [targets[i].copy_(ys[i]) for i in range(len(ys))]


def apply(xs: Tensors, request: Request, targets: Tensors | None = None) -> Tensors:
    """`targets` are where to write, and `xs` itself for a call in place."""
    if torch.compiler.is_compiling():
        return _through_operators(xs, request, targets)
    tensors = [*xs, *request[1]]
    for place in request[2:5]:
        if place is not None:
            tensors.append(place)
    if targets is not None:
        _eager.require_writable(targets, xs)
        tensors += targets
    if not _eager.is_unwatched(tensors):
        _eager.refuse_transforms()
        return _through_operators(xs, request, targets)
    if _eager.is_differentiated(tensors):
        require_constant(request)
        return _copied(_differentiably(rotate, xs, request), targets)
    if targets is None:
        return rotate(xs, request)
    _eager.note_writes(targets)
    launch(xs, None if targets is xs else targets, request)
    return targets
