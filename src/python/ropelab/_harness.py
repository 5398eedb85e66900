"""The Lua library's conformance suite, timer and assertion, for Python's functions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ropelab._lua import harness
from ropelab._rope import Rope
from ropelab._rope_launch import BINDING
from ropelab._values import Opaque

_DEFINITION = ("arithmetic", "joint", "tables", "axes")
_PLACES = {"positions", "grid", "cu_seqlens", "cp"}
_USUAL_PLAN = {"layout": "bshd", "pairing": "half", "base": 10000, "amplitude": 1, "axes": 1}


def _count_parameters(name: str, function: Any, most: int) -> int:
    """How many arguments it needs. One that takes any number, such as a module, gets one."""
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in
        return 1
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    count = sum(p.kind in kinds and p.default is p.empty for p in parameters)
    if count > most:
        raise TypeError(f"{name} needs {count} arguments, and would get at most {most}")
    return max(count, 1)


def _store(result: Any, y: Any) -> None:
    results, ys = pytree.tree_leaves(result), pytree.tree_leaves(y)
    if len(results) != len(ys) or not all(isinstance(x, torch.Tensor) for x in results):
        raise TypeError("the function must return a tensor for each input")
    for made, target in zip(results, ys, strict=True):
        if (made.shape, made.dtype, made.device) != (target.shape, target.dtype, target.device):
            raise ValueError(
                f"the function gave {made.dtype} {list(made.shape)} on {made.device}, for an input"
                f" of {target.dtype} {list(target.shape)} on {target.device}"
            )
        target.copy_(made.detach())


def _rotation(name: str, function: Any) -> Callable[..., None]:
    count = _count_parameters(name, function, 4)

    def rotate(x: Any, y: Any, problem: Any, state: Any = None) -> None:
        if count <= 2:
            _store(function(*(x, problem)[:count]), y)
        else:
            function(*(x, y, problem, state)[:count])

    return rotate


def _is_usual(problem: Any) -> tuple[bool, str]:
    plan = problem.rope
    usual = all(plan[name] == value for name, value in _USUAL_PLAN.items())
    usual = usual and plan.rotary_dim == plan.head_dim and not (plan.scaling or plan.sections)
    return usual, "a function of x alone is held to the default plan; give rope= for another"


def _supports_x_alone(has_plan: bool, supports: Any) -> Callable[[Any], Any]:
    """It learns nothing but what x shows: its shape, dtype and strides."""

    def answer(problem: Any) -> Any:
        is_moved = isinstance(problem.offset, torch.Tensor) or problem.offset
        if is_moved or problem.keys() & _PLACES or problem.inplace:
            return False, "a function of x alone takes positions from 0, out of place"
        if not has_plan and not (usual := _is_usual(problem))[0]:
            return usual
        return supports(problem) if supports else True

    return answer


def conform(
    forward: Any,
    *,
    rope: Rope | None = None,
    backward: Any = None,
    supports: Any = None,
    prepare: Any = None,
    **options: Any,
) -> Any:
    """Puts a RoPE through `rl.conform`, and gives the verdict.

    `forward` and `backward` are f(x) or f(x, problem), which return y, or f(x, y, problem) or
    f(x, y, problem, state), which write it. With `rope`, every case has that plan. The other
    keywords are those of `rl.register_rope` and `rl.conform`.
    """
    if rope is not None and not isinstance(rope, Rope):
        raise TypeError(f"rope must be a Rope, not {type(rope).__name__}")
    definition = {name: options.pop(name) for name in _DEFINITION if name in options}
    definition["forward"] = _rotation("forward", forward)
    definition["backward"] = None if backward is None else _rotation("backward", backward)
    takes_x_alone = _count_parameters("forward", forward, 4) == 1
    definition["supports"] = _supports_x_alone(bool(rope), supports) if takes_x_alone else supports
    definition["prepare"] = prepare and (lambda problem: Opaque(prepare(problem)))
    options.setdefault("device", "cuda" if torch.cuda.is_available() else "cpu")
    name = getattr(forward, "__name__", type(forward).__name__) + "()"  # never a built-in one's
    return harness.module(BINDING).conform(name, definition, options, rope and rope._options())


def bench(
    function: Callable[..., Any], *, args: Sequence[Any] | None = None, **options: Any
) -> Any:
    """Times a function with `rl.bench`, whose options the keywords are.

    The function gets copies of the tensors in `args`, and all else there as it is.
    """
    if not callable(function):
        raise TypeError(f"the first argument must be a function, not {type(function).__name__}")
    if args is not None and not isinstance(args, list | tuple):
        raise TypeError(f"args must be a tuple, such as (x,), not {type(args).__name__}")
    leaves, structure = pytree.tree_flatten(tuple(args or ()))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    # Each copy of the arguments keeps its result, or every call would write to the same memory,
    # which would stay in the cache.
    results: dict[int, Any] = {}

    def run(*tensors: torch.Tensor) -> None:
        given, copy = list(leaves), tensors[0].data_ptr() if tensors else 0
        for place, tensor in zip(places, tensors, strict=True):
            given[place] = tensor.requires_grad_() if leaves[place].requires_grad else tensor
        results[copy] = None
        results[copy] = function(*pytree.tree_unflatten(given, structure))

    if args is not None:
        options["args"] = [leaves[place] for place in places]
    if not places and not torch.cuda.is_initialized():
        options.setdefault("device", "cpu")
    try:
        return harness.module("ropelab").bench(run, options)
    finally:
        results.clear()


def assert_matches(rope: Rope, x: Any, y: Any, **options: Any) -> None:
    """For pytest: raises AssertionError, with the explanation, unless y is the rotation of x.

    `y` may be the function f(x) that makes it. It then runs twice, between guards.
    """
    __tracebackhide__ = True
    if not isinstance(rope, Rope):
        raise TypeError(f"rope must be a Rope, not {type(rope).__name__}")
    judged = (lambda source, target: _store(y(source), target)) if callable(y) else y
    ok, account = rope._ask("matches", x, judged, options)
    if not ok:
        raise AssertionError(account)
