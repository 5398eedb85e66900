"""The prologue as PyTorch's operators `ropelab::prologue` and `ropelab::prologue_`."""

from typing import Any

import torch
from torch.autograd import forward_ad

from ropelab import _eager
from ropelab._prologue_launch import Request, launch
from ropelab._rope_launch import Tensors, empty_like
from ropelab._tensors import DTYPE_NAMES

_REQUEST = (
    "str plan, Tensor[] tables, str norm, str names, SymInt offset, str options, "
    "SymInt[] integers, float[] reals"
)
_TAG = torch.Tag.pt2_compliant_tag

_library = torch.library.Library("ropelab", "FRAGMENT")
# `names` goes on past `tensors` with the outputs, each of which has the shape of that input.
_library.define(f"prologue(Tensor[] tensors, str dtypes, {_REQUEST}) -> Tensor[]", tags=_TAG)
_library.define(f"prologue_(Tensor[] tensors, Tensor(a!)[] written, {_REQUEST}) -> ()", tags=_TAG)

_OUT = "options.out."


def _named(dtypes: Any) -> str:
    """As text, since a list of dtypes would reach the operator as numbers."""
    return " ".join([str(dtype).replace("torch.", "") for dtype in dtypes])


def _allocate(tensors: Tensors, dtypes: Any, request: Request) -> list[torch.Tensor]:
    names = request.names.split()
    sources = [names.index(name.replace(_OUT, "inputs.")) for name in names[len(tensors) :]]
    return [empty_like(tensors[i], dtype=dtype) for i, dtype in zip(sources, dtypes, strict=True)]


def _compute(tensors: Tensors, dtypes: Any, request: Request) -> list[torch.Tensor]:
    outputs = _allocate(tensors, dtypes, request)
    launch([*tensors, *outputs], request)
    return outputs


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Any, dtypes: Any, request: Request, *tensors: torch.Tensor) -> Any:
        ctx.save_for_backward(*tensors, *request.tables)
        ctx.request, ctx.count = request._replace(tables=[]), len(tensors)
        return tuple(run(tensors, dtypes, request))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        saved, names = ctx.saved_tensors, ctx.request.names.split()
        given = dict(zip(names, saved[: ctx.count], strict=False))
        made = {}
        for name, gradient in zip(names[ctx.count :], gradients, strict=True):
            x = name.removeprefix(_OUT)
            given[f"gradients.{x}"] = gradient.to(given[f"inputs.{x}"].dtype)
            for part in (x, f"{x}_weight", f"{x}_bias"):
                if f"inputs.{part}" in given:
                    made[part] = given[f"inputs.{part}"].dtype
        listed = " ".join([*given, *[_OUT + name for name in made]])
        request = ctx.request._replace(tables=list(saved[ctx.count :]), names=listed)
        found = dict(zip(made, compute([*given.values()], [*made.values()], request), strict=True))
        inputs = [name.removeprefix("inputs.") for name in names[: ctx.count]]
        return None, None, None, *[found.get(name) for name in inputs]


def _require_differentiable(tensors: Tensors, dtypes: Any, request: Request) -> None:
    named = dict(zip(request.names.split(), tensors, strict=False))
    if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise RuntimeError("the prologue has no forward-mode derivative")
    if "gradients." in request.names:
        raise RuntimeError("the prologue has no second derivative")
    side_inputs = [x for name, x in named.items() if not name.startswith("inputs.")]
    if _eager.is_differentiated([*side_inputs, *request.tables]):
        raise ValueError("tables, positions and scales get no gradient here; detach them")
    if "_scale" in request.names + request.options or any(t.itemsize == 1 for t in dtypes):
        raise ValueError("a scale or FP8 has no gradient; use torch.no_grad()")


def _differentiably(run: Any, tensors: Tensors, dtypes: Any, request: Request) -> Tensors:
    if not _eager.is_differentiated([*tensors, *request.tables]):
        return run(tensors, dtypes, request)
    _require_differentiable(tensors, dtypes, request)
    return list(_Forward.apply(run, dtypes, request, *tensors))


def _below_autograd(tensors: Tensors, dtypes: Any, request: Request) -> Tensors:
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.ropelab.prologue.default(list(tensors), _named(dtypes), *request)


def _autograd_writing(tensors: Tensors, written: Tensors, *arguments: Any) -> None:
    if _eager.is_differentiated([*tensors, *written, *Request(*arguments).tables]):
        raise RuntimeError("ropelab::prologue_ has no derivative; use ropelab::prologue")
    with torch._C._AutoDispatchBelowAutograd():
        torch.ops.ropelab.prologue_.default(tensors, written, *arguments)


def _write(tensors: Tensors, written: Tensors, *arguments: Any) -> None:
    _eager.require_writable(written, written)
    _eager.note_writes(written)
    launch([*tensors, *written], Request(*arguments))


def _unpacked(function: Any, *first: Any) -> Any:
    def kernel(tensors: Tensors, dtypes: str, *rest: Any) -> Any:
        return function(*first, tensors, [DTYPE_NAMES[x] for x in dtypes.split()], Request(*rest))

    return kernel


_library.impl("prologue", _unpacked(_compute), "CompositeExplicitAutograd")
_library.impl("prologue", _unpacked(_differentiably, _below_autograd), "Autograd")
_library.impl("prologue_", _write, "CompositeExplicitAutograd")
_library.impl("prologue_", _autograd_writing, "Autograd")
torch.library.register_fake("ropelab::prologue", _unpacked(_allocate), lib=_library)
torch.library.register_fake("ropelab::prologue_", lambda *_: None, lib=_library)


def _is_direct(tensors: Tensors) -> bool:
    if torch.compiler.is_compiling():
        return False
    if _eager.is_unwatched(tensors):
        return True
    _eager.refuse_transforms()
    return False


def compute(tensors: Tensors, dtypes: Any, request: Request) -> Tensors:
    if _is_direct([*tensors, *request.tables]):
        return _differentiably(_compute, tensors, dtypes, request)
    return torch.ops.ropelab.prologue.default(tensors, _named(dtypes), *request)


def write(tensors: Tensors, written: Tensors, request: Request) -> None:
    """For a call that nothing differentiates."""
    if _is_direct([*tensors, *written, *request.tables]):
        _write(tensors, written, *request)
    else:
        torch.ops.ropelab.prologue_.default(tensors, written, *request)
