"""The attention prologue for PyTorch's tensors."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from ropelab import _eager, _lua
from ropelab._prologue_launch import BINDING, Request
from ropelab._prologue_operator import compute, write
from ropelab._rope import Rope, as_tensor, owned, read_config, split_offset
from ropelab._rope_launch import empty_like, find_plan
from ropelab._tensors import DTYPE_NAMES
from ropelab._values import Opaque

_TENSORS = ("q", "k", "v")
_READ = ("inputs.q", "inputs.k", "inputs.v")
_PARAMETERS = ("q_weight", "q_bias", "k_weight", "k_bias", "v_weight", "v_bias")
_MAY_BE_LISTS = ("positions", "cu_seqlens", "slots")
_DEFINITION = ("backward", "supports", "arithmetic")

_Named = dict[str, torch.Tensor]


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

    def _outputs(self, inputs: _Named, out: _Named, cache: Any, options: dict[str, Any]) -> Any:
        """The dtype of each output. Takes those options out."""
        dtypes = {}
        for x in _TENSORS:
            wanted = options.pop(x + "_dtype", None)
            if x not in inputs:
                if wanted is not None or x in out:
                    raise ValueError(f"{x}_dtype and an output for {x} need an input {x}")
                continue
            changes = x != "v" or x in self._normed or options.get(x + "_scale") is not None
            if wanted is not None:
                dtypes[x] = _dtype(x + "_dtype", wanted)
            elif x in out or changes and cache.get(x) is None:
                dtypes[x] = out.get(x, inputs[x]).dtype
        return dtypes

    def __call__(
        self,
        q: torch.Tensor | None = None,
        k: torch.Tensor | None = None,
        v: torch.Tensor | None = None,
        *,
        offset: Any = 0,
        cache: Mapping[str, Any] | None = None,
        out: Mapping[str, torch.Tensor] | None = None,
        inplace: bool = False,
        **options: Any,
    ) -> Any:
        """Norms and rotates q and k, and stores k and v in any cache, in one launch.

        Keywords are the weights and biases, such as `q_weight`, and the options of a call. It gives
        the outputs that `prologue:forward` does, in the order q, k, v: a tuple, unless there is one.
        """
        given = {"q": q, "k": k, "v": v} | {name: options.pop(name, None) for name in _PARAMETERS}
        inputs = {name: x for name, x in given.items() if x is not None}
        if q is None and k is None and v is None:
            raise ValueError("the prologue needs one of q, k and v")
        for name, value in (("cache", cache), ("out", out)):
            if value is not None and not isinstance(value, Mapping):
                raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
        if not isinstance(inplace, bool):
            raise TypeError(f"inplace must be True or False, not {inplace!r}")
        targets = {name: y for name, y in (out or {}).items() if y is not None}
        _eager.require_tensors(**inputs)
        _eager.require_tensors(**targets)
        if any([name not in _TENSORS for name in targets]):
            raise ValueError("the keys of out must be among q, k and v")
        dtypes = self._outputs(inputs, targets, cache or {}, options)
        for x, dtype in dtypes.items():
            if inplace and x not in targets:
                targets[x] = inputs[x]
            if x in targets and (targets[x].dtype != dtype or targets[x].shape != inputs[x].shape):
                raise ValueError(f"the output for {x} must be {dtype}, in the shape of {x}")

        first = next(iter(inputs.values()))
        options["offset"], offset = split_offset(offset, first)
        read = {"inputs." + name: x for name, x in inputs.items()}
        options = _take_tensors(options, "options.", first, read)
        written: _Named = {}
        if cache is not None:
            options["cache"] = _take_tensors(cache, "options.cache.", first, read)
            for name in ("options.cache.k", "options.cache.v"):
                if name in read:
                    written[name] = read.pop(name)
        results = self._run(read, written, dtypes, targets, offset, options)
        return results[0] if len(results) == 1 else tuple(results)

    def _run(
        self, read: _Named, written: _Named, dtypes: Any, targets: _Named, offset: int, options: Any
    ) -> Any:
        integers: list[int] = []
        reals: list[float] = []
        text = _eager.flatten(options, integers, reals) if options else "{}"
        names = " ".join([*read, *written, *["options.out." + x for x in dtypes]])
        plan, tables, tensors = self.rope._plan, self.rope._tables, list(read.values())
        request = Request(plan, tables, self._norm, names, offset, text, integers, reals)
        if not targets and not written:
            return compute(tensors, list(dtypes.values()), request)
        if not _eager.is_differentiated([*tensors, *tables, *targets.values(), *written.values()]):
            ys = [
                targets[x] if x in targets else empty_like(read["inputs." + x], dtype=dtype)
                for x, dtype in dtypes.items()
            ]
            write(tensors, [*written.values(), *ys], request)
            return ys
        if written:
            raise ValueError("a cache has no gradient; use torch.no_grad()")
        if not torch.compiler.is_compiling():
            # A weight that needs a gradient is enough for autograd to follow the write.
            source = max(tensors, key=lambda x: x.requires_grad)
            _eager.require_writable(list(targets.values()), [source] * len(targets))
        # Backward needs the inputs as they were.
        kept = [x.clone() if name in _READ else x for name, x in read.items()]
        ys = list(compute(kept, list(dtypes.values()), request))
        return [targets[x].copy_(ys[i]) if x in targets else ys[i] for i, x in enumerate(dtypes)]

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
