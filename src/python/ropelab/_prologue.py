"""The attention prologue for PyTorch's tensors."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from ropelab import _eager, _lua, _prologue_call, _prologue_shortcut
from ropelab._prologue_launch import BINDING
from ropelab._prologue_operator import compute, write
from ropelab._rope import Rope, owned, read_config
from ropelab._rope_launch import empty_like, find_plan
from ropelab._values import Opaque

_ACTIVATIONS = ("inputs.q", "inputs.k", "inputs.v")
_DEFINITION = ("backward", "supports", "arithmetic")


def _run(call: _prologue_call.Call) -> Any:
    read, caches, dtypes, targets, request = call
    tensors = list(read.values())
    if not targets and not caches:
        return compute(tensors, list(dtypes.values()), request)
    if not _eager.is_differentiated([*tensors, *request.tables, *targets.values(), *caches]):
        ys = [
            targets[x] if x in targets else empty_like(read["inputs." + x], dtype=dtype)
            for x, dtype in dtypes.items()
        ]
        write(tensors, [*caches, *ys], request)
        return ys
    if caches:
        raise ValueError("a cache has no gradient; use torch.no_grad()")
    if not torch.compiler.is_compiling():
        # A weight that needs a gradient is enough for autograd to follow the write.
        source = max(tensors, key=lambda x: x.requires_grad)
        _eager.require_writable(list(targets.values()), [source] * len(targets))
    # Backward needs the inputs as they were.
    kept = [x.clone() if name in _ACTIVATIONS else x for name, x in read.items()]
    ys = list(compute(kept, list(dtypes.values()), request))
    return [targets[x].copy_(ys[i]) if x in targets else ys[i] for i, x in enumerate(dtypes)]


class Prologue:
    """A `Rope` and the norm that goes with it, as in `rl.prologue`. It cannot change."""

    rope: Rope
    norm: Mapping[str, Any] | None

    def __init__(self, rope: Rope, norm: Mapping[str, Any] | None = None) -> None:
        if not isinstance(rope, Rope):
            raise TypeError(f"rope must be a Rope, not {type(rope).__name__}")
        made = _lua.planner.module(BINDING).make(find_plan(rope._plan, rope._tables).lua, norm)
        vars(self).update(rope=rope, norm=made.norm)
        self._norm = json.dumps(self.norm, sort_keys=True)
        self._normed = tuple(self.norm["tensors"]) if self.norm else ()
        self._text = repr(made).partition("\n")[0]

    @classmethod
    def from_config(cls, config: Any, **options: Any) -> "Prologue":
        """That of a model, as `rl.prologue_from_config` reads it. See `Rope.from_config`."""
        made = read_config("prologue_from_config", config, options)
        return cls(Rope._like(made.rope, options), made.norm)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Prologue.__annotations__:
            raise AttributeError("a prologue cannot change; make another")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{self._text}\n{self.rope}"

    def __call__(
        self,
        q: torch.Tensor | None = None,
        k: torch.Tensor | None = None,
        v: torch.Tensor | None = None,
        *,
        offset: Any = 0,
        **given: Any,
    ) -> Any:
        """Norms and rotates q and k, and stores k and v in any cache, in one launch.

        Keywords are the weights and biases, such as `q_weight`, and the options of a call. It gives
        the outputs of `prologue:forward` in the order q, k, v: a tuple, unless there is one.
        """
        given["q"], given["k"], given["v"] = q, k, v
        ys = None
        if not torch.compiler.is_compiling() and type(offset) is int and abs(offset) < 2**63:
            ys = _prologue_shortcut.run(self, offset, given)
        if ys is None:
            ys = _run(_prologue_call.read(self, offset, given))
        return ys[0] if len(ys) == 1 else tuple(ys)

    def _ask(self, method: str, *arguments: Any) -> Any:
        return _lua.harness.module(BINDING).ask(self.rope._options(), self.norm, method, *arguments)

    def check(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], **options: Any) -> Any:
        """Judges outputs, and any cache, and names the cause of a failure. Both are by name."""
        return self._ask("check", inputs, outputs, options)

    def reference(self, inputs: Mapping[str, Any], **options: Any) -> dict[str, torch.Tensor]:
        """The answers in f64, by name, with no autograd."""
        return {name: owned(y) for name, y in self._ask("reference", inputs, options).items()}

    def conform(self, run: Any, *, prepare: Any = None, **options: Any) -> Any:
        """Puts `run(t, p, state)` through `prologue:conform`, and gives the verdict.

        The keywords are those of `prologue:register` and `prologue:conform`.
        """
        definition = {name: options.pop(name) for name in _DEFINITION if name in options}
        definition |= {"run": run, "prepare": prepare and (lambda p: Opaque(prepare(p)))}
        options.setdefault("device", "cuda" if torch.cuda.is_available() else "cpu")
        name = getattr(run, "__name__", type(run).__name__) + "()"
        self._ask("register", name, definition)
        return self._ask("conform", name, options)
