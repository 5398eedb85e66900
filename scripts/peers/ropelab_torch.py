"""A binding that needs no installing, for eager PyTorch. The package `ropelab` does more."""

import ctypes
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import libropelab
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

_DTYPES = {getattr(torch, name): code for name, code in libropelab.DTYPES.items()}


def _own_folder() -> Path:
    """The installed or build folder that holds this file; in a checkout, its build folder."""
    # In a build folder, the scripts are a link into the checkout.
    for here in (Path(__file__).absolute().parent, Path(__file__).resolve().parent):
        if here.match("share/ropelab/scripts/peers"):
            return here.parents[3]
    checkout = here.parent.parent
    if (checkout / "src/ropelab.h").is_file():
        return checkout / "build"
    raise FileNotFoundError("set ROPELAB_HOME to the folder that ropelab is installed or built in")


def find_library(folder: str | Path | None = None) -> Path:
    """libropelab.so of a folder: by default ROPELAB_HOME, else the one that holds this file."""
    folder = folder or os.environ.get("ROPELAB_HOME") or _own_folder()
    return libropelab.find(Path(folder), "lib", "libropelab.so")


def _choice(name: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices.index(value)


def _integer(name: str, value: int, least: int = -(2**63)) -> int:
    """ctypes would wrap a large number round, and the library takes 0 for the default."""
    if not isinstance(value, int) or not least <= value < 2**63:
        lowest = "-2^63" if least == -(2**63) else least
        raise ValueError(f"{name} must be an integer from {lowest} to 2^63 - 1, not {value!r}")
    return value


def _positive(name: str, value: float | None) -> float:
    if value is not None and not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return value or 0


def _require_tensor(name: str, tensor: torch.Tensor) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in _DTYPES:
        raise TypeError(f"{name} is {tensor.dtype}, which ropelab does not have")
    if not (tensor.is_cuda or tensor.is_cpu) or tensor.layout != torch.strided or tensor.is_neg():
        raise ValueError(f"{name} must be a plain strided tensor on a CPU or a CUDA device")


def _describe(library: libropelab.Library, tensor: torch.Tensor | None) -> Any:
    if tensor is None:
        return None
    device = tensor.device.index if tensor.is_cuda else libropelab.CPU
    return ctypes.pointer(
        library.wrap(
            tensor.data_ptr(), tensor.shape, _DTYPES[tensor.dtype], device, tensor.stride()
        )
    )


class _Request(NamedTuple):
    plan: libropelab.Rope
    offset: int
    inplace: bool
    backward: bool
    overlap: bool


# A call's offsets, positions and cu_seqlens.
_Places = Sequence[torch.Tensor | None]
_Tensors = tuple[torch.Tensor, ...]


def _launch(request: _Request, places: _Places, xs: _Tensors) -> _Tensors:
    plan, device, on_gpu = request.plan, xs[0].device, xs[0].is_cuda
    ys = xs if request.inplace else tuple(x.new_empty(x.shape) for x in xs)
    call = libropelab.Call(
        x=tuple(_describe(plan, x) for x in xs),
        y=() if request.inplace else tuple(_describe(plan, y) for y in ys),
        inplace=request.inplace,
        backward=request.backward,
        offset=request.offset,
        overlap=request.overlap and on_gpu,
    )
    call.offsets, call.positions, call.cu_seqlens = (_describe(plan, each) for each in places)
    if on_gpu:
        stream = torch.cuda.current_stream(device).cuda_stream
        call.stream = stream or libropelab.LEGACY_DEFAULT_STREAM
    plan.apply(call)
    return ys


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> _Tensors:
        # The tensors come first, where autograd looks for a view that is changed in place.
        xs, (request, places) = arguments[:-2], arguments[-2:]
        ys = _launch(request, places, xs)
        ctx.request = request
        ctx.save_for_backward(*places)
        if request.inplace:
            ctx.mark_dirty(*xs)
        return ys

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        request = ctx.request._replace(inplace=False, backward=not ctx.request.backward)
        return *_rotate(request, ctx.saved_tensors, gradients), None, None


def _refuse_unseen(xs: _Tensors, inplace: bool) -> None:
    """PyTorch cannot see this binding's launches, so nothing may rely on seeing them."""
    advice = "ropelab_torch {}; the package ropelab has a registered operator"
    is_traced = get_proxy_mode() or torch.jit.is_tracing()
    if is_traced or any(map(is_fake, xs)):
        raise RuntimeError(advice.format("cannot be traced"))
    if any(forward_ad.unpack_dual(x).tangent is not None for x in xs):
        raise RuntimeError(advice.format("carries no tangents"))
    autograd = torch._C._autograd
    for x in xs if inplace else ():
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("inplace can overwrite an inference tensor only in inference mode")
        if x.requires_grad and torch.is_grad_enabled() and x._is_view():
            if autograd._get_creation_meta(x) != autograd.CreationMeta.DEFAULT:
                raise ValueError("inplace cannot overwrite a view from split, chunk or unbind")


def _rotate(request: _Request, places: _Places, xs: _Tensors) -> _Tensors:
    tracked = [x.requires_grad and torch.is_grad_enabled() for x in xs]
    if not any(tracked):
        ys = _launch(request, places, xs)
        for x in xs if request.inplace else ():
            if not x.is_inference():
                torch.autograd.graph.increment_version(x)
        return ys
    bases = [x if x._base is None else x._base for x in xs]
    # Autograd would refuse a leaf too, but only once it had been overwritten.
    if request.inplace and any(base.is_leaf and base.requires_grad for base in bases):
        raise ValueError("inplace cannot overwrite a leaf that requires grad, or a view of one")
    # A function that changes a view in place may have only one output.
    changes_view = request.inplace and any(x._base is not None for x in xs)
    if len(xs) > 1 and (changes_view or not all(tracked)):
        return tuple(_rotate(request, places, (x,))[0] for x in xs)
    return _Rotation.apply(*xs, request, places)


class Rope:
    """A plan, with the options of `rl.rope`. `folder` is where ropelab is installed or built."""

    def __init__(
        self,
        head_dim: int,
        *,
        rotary_dim: int | None = None,
        rotary_offset: int = 0,
        pairing: str = "half",
        layout: str = "bshd",
        base: float | None = None,
        inv_freq: torch.Tensor | None = None,
        amplitude: float | None = None,
        folder: str | Path | None = None,
    ) -> None:
        path = find_library(folder)
        if inv_freq is not None:
            _require_tensor("inv_freq", inv_freq)
            if inv_freq.requires_grad:
                raise ValueError("inv_freq gets no gradient, so it must not require one")
            inv_freq = inv_freq.to("cpu", torch.float64, copy=True)
        self._options: dict[str, Any] = {
            "head_dim": head_dim,
            "rotary_dim": rotary_dim,
            "rotary_offset": rotary_offset,
            "pairing": pairing,
            "layout": layout,
            "base": base,
            "inv_freq": inv_freq,
            "amplitude": amplitude,
            "folder": os.path.abspath(folder) if folder else None,
        }
        self._plan = libropelab.Rope(
            path,
            _integer("head_dim", head_dim, 1),
            rotary_dim=0 if rotary_dim is None else _integer("rotary_dim", rotary_dim, 1),
            rotary_offset=_integer("rotary_offset", rotary_offset, 0),
            pairing=_choice("pairing", pairing, libropelab.PAIRINGS),
            layout=_choice("layout", layout, libropelab.LAYOUTS),
            base=_positive("base", base),
            amplitude=_positive("amplitude", amplitude),
            inv_freq=_describe(libropelab.Library(path), inv_freq),
        )

    def __getstate__(self) -> dict[str, Any]:
        """The plan is a pointer, so a copied or unpickled model makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Rope.__init__(self, **self._options)

    @torch.compiler.disable
    def __call__(
        self,
        q: torch.Tensor,
        k: torch.Tensor | None = None,
        *,
        offset: int | torch.Tensor = 0,
        positions: torch.Tensor | None = None,
        cu_seqlens: torch.Tensor | None = None,
        inplace: bool = False,
        backward: bool = False,
        overlap: bool = False,
    ) -> Any:
        """Rotates q, or q and k in one launch, and gives one tensor or two."""
        xs = (q,) if k is None else (q, k)
        offsets = offset if isinstance(offset, torch.Tensor) else None
        _require_tensor("q", q)
        optional = {"k": k, "offset": offsets, "positions": positions, "cu_seqlens": cu_seqlens}
        for name, tensor in optional.items():
            if tensor is not None:
                _require_tensor(name, tensor)
        first = _integer("offset", offset) if offsets is None else 0
        _refuse_unseen(xs, inplace)
        request = _Request(self._plan, first, inplace, backward, overlap)
        ys = _rotate(request, (offsets, positions, cu_seqlens), xs)
        return ys[0] if k is None else ys

    def sync(self) -> None:
        """Waits for the GPUs, and raises any error that a kernel found, such as a bad boundary."""
        self._plan.sync()
