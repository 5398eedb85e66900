"""Makes another library's RoPE an implementation for ropelab. register.lua is the Lua side.

On a GPU a sweep times a graph, and checks calls outside it. So what a peer would not do in a model
is done only outside a capture: gathering its tables' rows, and copying to and from its tensors.
"""

import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

Tensors = Sequence[torch.Tensor]
Kernel = Callable[[Tensors, Tensors, bool], Tensors | None]

ROWS_FOR_IDS = 2**14

sys.path.append(str(Path(__file__).resolve().parent.parent / "kernels"))
# A shape compiles a kernel or two, which is quicker than starting a pool of compilers.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def as_two(xs: Tensors) -> Tensors:
    """For a kernel that needs both Q and K, a lone tensor is split into halves of its batch."""
    return xs if len(xs) == 2 else xs[0].chunk(2)


class Held:
    """Keeps captured calls' outputs, or all would get the same memory, and write to the cache."""

    def __init__(self) -> None:
        self._outputs: dict[int, Any] = {}

    def captures(self, tensor: torch.Tensor, call: Callable[[], Any]) -> bool:
        """Makes the call only in a capture. `tensor` tells the timer's copies apart."""
        if not (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
            self._outputs.clear()  # a graph's pool outlives them
            return False
        self._outputs.pop(tensor.data_ptr(), None)
        self._outputs[tensor.data_ptr()] = call()
        return True


class Setting:
    """One kind of problem, and its tables."""

    def __init__(self, problem: Any) -> None:
        self.plan = plan = problem.rope
        self.head_dim, self.rotary_dim, self.layout = plan.head_dim, plan.rotary_dim, plan.layout
        self.batch, self.seq, self.dtype = problem.batch, problem.seq, problem.dtype
        self.has_k, self.has_ids = problem.kv_heads > 0, problem.positions is not None
        self.inplace, self.torch_device = bool(problem.inplace), problem.device
        self.table_rows = ROWS_FOR_IDS if self.has_ids else self.seq
        self._gathered: list[tuple[torch.Tensor, torch.Tensor]] = []

    def tables(self, dtype: str) -> Any:
        """cos and sin, with a row for each position."""
        return self.plan.tables(self.table_rows, dtype=dtype, device=self.torch_device)

    def rows(self, table: torch.Tensor) -> torch.Tensor:
        """The table's row for each token of a sequence, which `gather` keeps up to date."""
        if not self.has_ids:
            return table
        self._gathered.append((table, table.new_empty((self.seq, *table.shape[1:]))))
        return self._gathered[-1][1]

    def gather(self, ids: torch.Tensor) -> None:
        if not 0 <= ids.min() <= ids.max() < ROWS_FOR_IDS:
            raise ValueError(f"the peers' tables have positions from 0 to {ROWS_FOR_IDS - 1}")
        for table, rows in self._gathered:
            torch.index_select(table, 0, ids.flatten(), out=rows)


@dataclass(frozen=True)
class Peer:
    adapter: Callable[[Any, Any], Callable[..., Any]]  # from a setting and the module, a kernel
    module: str = "torch"  # or "module:name", for a name that only some versions have
    arithmetic: str = "dtype"
    needs_gpu: bool = True
    has_backward: bool = True
    only_in_place: bool = False
    limits: Mapping[str, Callable[[Setting], bool]] = field(default_factory=dict)

    def supports(self, problem: Any) -> tuple[bool, str]:
        plan, ids = problem.rope, problem.positions
        usual = plan.pairing == "half" and plan.rotary_offset == 0 and plan.amplitude == 1
        if not (usual and plan.layout in ("bshd", "sbhd") and plan.axes == 1 and not plan.xpos):
            return False, "takes bshd or sbhd, paired by halves"
        has_ids = ids is not None and problem.batch == 1 and not ids.is_floating_point()
        moved = any(problem.get(key) is not None for key in ("offset", "grid", "cu_seqlens", "cp"))
        if not problem.contiguous or moved or not (ids is None or has_ids):
            return False, "takes contiguous tensors, from position 0 or with one row of ids"
        setting = Setting(problem)
        reason = next((text for text, holds in self.limits.items() if not holds(setting)), "")
        return not reason, reason

    def prepare(self, problem: Any) -> Callable[..., None]:
        setting = Setting(problem)
        kernel, held = self.adapter(setting, self.load()), Held()

        def rotate(xs: Tensors, ys: Tensors, ids: torch.Tensor | None, backward: bool) -> None:
            if held.captures(ys[0], lambda: kernel(xs, ys, backward)):
                return
            if ids is not None:
                setting.gather(ids)
            if self.only_in_place and not setting.inplace:
                torch._foreach_copy_(list(ys), list(xs))
            made = kernel(xs, ys, backward) or ()
            for y, output in zip(as_two(ys) if len(made) == 2 else ys, made, strict=False):
                y.copy_(output.view_as(y))

        return rotate

    def load(self) -> Any:
        path, _, name = self.module.partition(":")
        module = importlib.import_module(path)
        if name and not hasattr(module, name):
            raise ImportError(f"this version of {path} has no {name}")
        return module

    def describe(self, device: str) -> tuple[dict[str, Any] | None, str | None]:
        """What register.lua needs, or why the peer cannot run."""
        if device != "cpu" and not torch.cuda.is_available():
            return None, "this PyTorch cannot use the GPU"
        is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        if device == "cpu" and self.needs_gpu and not is_interpreted:
            return None, "needs a GPU"
        try:
            self.load()
        except (ImportError, OSError, RuntimeError) as problem:
            return None, f"absent: {problem}"
        fields = ("supports", "prepare", "arithmetic", "has_backward")
        return {name: getattr(self, name) for name in fields}, None
