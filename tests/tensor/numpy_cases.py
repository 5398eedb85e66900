"""Draws cases of every tensor operation, with NumPy's answers, for numpy_spec.lua.

Usage: numpy_cases.py FOLDER SEED COUNT. It writes NAME.json for each operation, whose tensors are
views of the bytes in NAME.npy.
"""

import json
import math
import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy_values import ALL, FLOATS, FP8, INTEGERS, NATIVE, Draw, Tensor, decode, dense, is_integer

Case = dict[str, Any]
NUMBERS = [*FLOATS, *INTEGERS]
NOT_FP8 = [*NUMBERS, "bool"]

EXACT: dict[str, Any] = {
    "__unm": np.negative,
    "abs": np.abs,
    "floor": lambda x: np.floor(x) if x.dtype.kind == "f" else x,
    "round": np.round,
    "__add": np.add,
    "__sub": np.subtract,
    "__mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
ROUNDED: dict[str, Any] = {"__div": np.divide, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x)}
APPROXIMATE: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "exp", "log", "tanh")},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=["f8"]),
    "__pow": np.power,
}
BINARY = {"__add", "__sub", "__mul", "__div", "__pow", "maximum", "minimum"}
COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}


def promote_two(a: str, b: str) -> str:
    if {a, b} == {"f16", "bf16"}:
        return "f32"
    if {a, b} == {"u8", "i8"}:
        return "i32"
    return max(a, b, key=["bool", *INTEGERS, *FLOATS, *FP8].index)


def promote(*operands: Any) -> str:
    dtype = reduce(promote_two, [x.dtype for x in operands if isinstance(x, Tensor)] or ["f64"])
    for number in (x for x in operands if isinstance(x, float)):
        if is_integer(dtype) and not number.is_integer():
            dtype = "f64"
        elif dtype == "bool" or (
            dtype in INTEGERS
            and not np.iinfo(NATIVE[dtype]).min <= number <= np.iinfo(NATIVE[dtype]).max
        ):
            dtype = "i64"
    return dtype


def values_as(dtype: str, *operands: Any) -> list[np.ndarray]:
    """Dense and of one shape, which keeps NumPy from its short cuts for a constant exponent."""
    values = np.broadcast_arrays(*(x.values if isinstance(x, Tensor) else x for x in operands))
    return [np.array(x, "i8" if is_integer(dtype) else "f8") for x in values]


def operand(draw: Draw, shape: list[int], dtypes: list[str], number: float = 0.3) -> Any:
    if draw.chance(number):
        return float(draw.pick([0, 1, 2, -3, 0.5, 0.1, 300, 1e5, 2**40]))
    return draw.tensor(draw.broadcastable(shape), draw.pick(dtypes))


def elementwise(name: str, draw: Draw) -> Case:
    dtypes = {"__unm": [*FLOATS, "i8", "i32", "i64"], "__add": NUMBERS, "__sub": NUMBERS}
    shape, dtype = draw.shape(), draw.pick(dtypes.get(name, NOT_FP8))
    args = [draw.tensor(draw.broadcastable(shape), dtype)]
    if name in BINARY:
        args.insert(draw.below(2), operand(draw, shape, draw.pick([[dtype], NOT_FP8])))
    dtype = promote(*args)
    dtype = "f64" if is_integer(dtype) and name not in EXACT else dtype
    want = dense({**EXACT, **ROUNDED, **APPROXIMATE}[name](*values_as(dtype, *args)), dtype)
    ulps = 0 if name not in APPROXIMATE else 8 if dtype == "f64" else 1
    return {"args": args, "want": want, "ulps": ulps, "any_zero": name in ("maximum", "minimum")}


def comparison(name: str, draw: Draw) -> Case:
    shape = draw.shape()
    x = draw.tensor(draw.broadcastable(shape), draw.pick(ALL))
    seen = other = operand(draw, shape, draw.pick([[x.dtype], ALL]))
    if isinstance(other, float) and not is_integer(x.dtype):
        largest = {"f16": 65504, "f8e4m3": 448, "f8e5m2": 57344}.get(x.dtype, np.inf)
        seen = dense(other, x.dtype) if abs(other) <= largest else other
    whole = other.is_integer() if isinstance(other, float) else is_integer(other.dtype)
    values = values_as("i64" if whole and is_integer(x.dtype) else "f64", x, seen)
    return {"args": [x, other], "want": dense(COMPARISONS[name](*values), "bool")}


def clamp(draw: Draw) -> Case:
    shape = draw.shape()
    x = draw.tensor(shape, draw.pick(NUMBERS), extreme=False)
    low, high = operand(draw, shape, [x.dtype], 0.6), operand(draw, shape, [x.dtype], 0.6)
    if isinstance(low, float) and isinstance(high, float):
        low, high = sorted([low, high])
    low, high = draw.pick([(low, high), (low, high), (low, None), (None, high)])
    want = x
    for function, limit in ((np.maximum, low), (np.minimum, high)):
        if limit is not None:
            dtype = promote(want, limit)
            want = dense(function(*values_as(dtype, want, limit)), dtype)
    return {"args": [x, low, high], "want": want, "any_zero": True}


def where(draw: Draw) -> Case:
    shape, dtypes = draw.shape(), draw.pick([NOT_FP8, [draw.pick(ALL)]])
    condition = draw.tensor(draw.broadcastable(shape), "bool")
    a, b = operand(draw, shape, dtypes), operand(draw, shape, dtypes)
    dtype = promote(a, b)
    want = np.where(condition.values, *values_as(dtype, a, b))
    return {"args": [condition, a, b], "want": dense(want, dtype)}


def allowance(sizes: np.ndarray, terms: int) -> Tensor:
    """For a sum in any order, from the sum of its terms' sizes."""
    return dense(np.where(np.isfinite(sizes), sizes, 0) * (terms + 1) * 2.0**-52, "f64")


def reduction(name: str, draw: Draw) -> Case:
    shape = draw.shape(empty=name in ("sum", "mean"))
    x, keep = draw.tensor(shape, draw.pick(ALL), extreme=False), draw.chance(0.5)
    axes = tuple(dim for dim in range(len(shape)) if draw.chance(0.5))
    dims: Any = [draw.dim(dim, len(shape)) for dim in axes]
    if len(axes) == 1:
        dims = draw.pick([dims, dims[0]])
    elif len(axes) == len(shape):
        dims = draw.pick([dims, None])
    values, terms = x.values.astype("f8"), math.prod(shape[dim] for dim in axes)
    fold = partial(getattr(np, "sum" if name == "mean" else name), axis=axes, keepdims=keep)
    divisor = np.float64(terms if name == "mean" else 1)
    case = {"args": [x, dims, {"keep": keep}], "want": dense(fold(values) / divisor, "f64")}
    if name in ("sum", "mean"):
        case["atol"] = allowance(fold(np.abs(values)) / divisor, terms)
    return {**case, "any_zero": True, "number": dims is None and not keep}


def cumsum(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(least=1), draw.pick(ALL), extreme=False)
    dim, values = draw.below(len(x.shape)), x.values.astype("f8")
    want = dense(np.cumsum(values, dim), "f64")
    atol = allowance(np.cumsum(np.abs(values), dim), x.shape[dim])
    return {"args": [x, draw.dim(dim, len(x.shape))], "want": want, "atol": atol, "any_zero": True}


def matmul(draw: Draw) -> Case:
    m, k, n = (draw.pick([0] + [1, 2, 3, 7, 16, 17, 63, 64, 65, 130] * 3) for _ in range(3))
    batch = [draw.pick([1, 2, 3]) for _ in range(draw.below(3))]
    left = [k] if draw.chance(0.15) else [*draw.broadcastable(batch), m, k]
    right = [k] if draw.chance(0.15) else [*draw.broadcastable(batch), k, n]
    a, b = (draw.tensor(shape, draw.pick(NOT_FP8), extreme=False) for shape in (left, right))
    dtype = "f64" if is_integer(promote(a, b)) else promote(a, b)
    # Long doubles keep NumPy from BLAS, which may skip a zero and so lose a NaN.
    want = np.matmul(a.values.astype(np.longdouble), b.values.astype(np.longdouble))
    atol = allowance(np.matmul(np.abs(a.values) * 1.0, np.abs(b.values) * 1.0), k)
    return {"args": [a, b], "want": dense(want, dtype), "atol": atol, "ulps": 1, "any_zero": True}


def index_select(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(least=1, empty=False), draw.pick(ALL))
    dim, shape = (
        draw.below(len(x.shape)),
        [draw.pick([0, 1, 2, 3, 5]) for _ in range(draw.below(3))],
    )
    index = draw.tensor(shape, draw.pick(["i32", "i64"]))
    index.storage %= x.shape[dim]
    want = dense(np.take(x.values, index.values, dim), x.dtype)
    return {"args": [x, draw.dim(dim, len(x.shape)), index], "want": want}


def cat(draw: Draw) -> Case:
    shape, dtypes = draw.shape(least=1), draw.pick([NOT_FP8, [draw.pick(ALL)]])
    dim = draw.below(len(shape))
    shapes = [shape] + [[*shape[:dim], draw.below(4), *shape[dim + 1 :]] for _ in range(2)]
    parts = [draw.tensor(each, draw.pick(dtypes)) for each in shapes]
    dtype = promote(*parts)
    want = np.concatenate([values_as(dtype, part)[0] for part in parts], dim)
    return {"args": [parts, draw.dim(dim, len(shape))], "want": dense(want, dtype)}


def conversion(name: str, draw: Draw) -> Case:
    shape, dtype = draw.shape(), draw.pick(ALL)
    x = draw.tensor(draw.broadcastable(shape) if name == "copy" else shape, draw.pick(ALL))
    args: list[Any] = [x, {"dtype": dtype}]
    if name == "copy":
        args = [draw.tensor(shape, dtype, writable=True), x]
    return {"args": args, "want": dense(np.broadcast_to(x.values, shape), dtype)}


def bitcast(draw: Draw) -> Case:
    shape, dtype = draw.shape(least=1, empty=False), draw.pick([*NUMBERS, *FP8])
    rows = dense(draw.tensor([*shape[:-1], 16], draw.pick(ALL)).values, draw.pick([*NUMBERS, *FP8]))
    x = Tensor(rows.dtype, rows.storage, [*shape[:-1], 8], rows.strides, 8)
    stored = np.array(x.stored).view(dense(0, dtype).storage.dtype)
    want = dense(decode(stored, dtype), dtype)
    want.storage = stored.reshape(-1)  # a conversion would saturate e5m2's infinities
    return {"args": [x, dtype], "want": want}


def rearrangement(name: str, draw: Draw) -> Case:
    x = draw.tensor(draw.shape(least=1, empty=False), draw.pick(ALL))
    if name == "view":
        x = dense(x.values, x.dtype)
    values, ndim = x.values, len(x.shape)
    dim, other, order = draw.below(ndim), draw.below(ndim), draw.random.permutation(ndim).tolist()
    named, first = draw.dim(dim, ndim), draw.below(x.shape[dim])
    length, place = draw.below(x.shape[dim] - first + 1), draw.below(ndim + 1)
    merged = draw.pick([[*x.shape[:dim], -1], [-1, *x.shape[dim:]], x.shape[::-1]])
    repeated = [2, *(3 if size == 1 else size for size in x.shape)]
    choices: dict[str, tuple[list[Any], np.ndarray]] = {
        "clone": ([], values),
        "contiguous": ([], values),
        "view": ([merged], values.reshape(merged)),
        "reshape": ([merged], values.reshape(merged)),
        "transpose": ([named, draw.dim(other, ndim)], values.swapaxes(dim, other)),
        "permute": ([[draw.dim(each, ndim) for each in order]], values.transpose(order)),
        "unsqueeze": ([draw.dim(place, ndim + 1)], np.expand_dims(values, place)),
        "narrow": ([named, first + 1, length], values.take(np.arange(first, first + length), dim)),
        "select": ([named, first + 1], values.take(first, dim)),
        "expand": ([repeated], np.broadcast_to(values, repeated)),
    }
    args, want = choices[name]
    return {"args": [x, *args], "want": dense(want, x.dtype)}


def each(make: Callable[[str, Draw], Case], names: Any) -> dict[str, Callable[[Draw], Case]]:
    return {name: partial(make, name) for name in names}


OPERATIONS: dict[str, Callable[[Draw], Case]] = {
    **each(elementwise, [*EXACT, *ROUNDED, *APPROXIMATE]),
    **each(comparison, COMPARISONS),
    **each(reduction, ["sum", "mean", "max", "min"]),
    **each(conversion, ["to", "copy"]),
    **each(rearrangement, ["clone", "contiguous", "view", "reshape", "transpose", "permute"]),
    **each(rearrangement, ["unsqueeze", "narrow", "select", "expand"]),
    **{make.__name__: make for make in (clamp, where, cumsum, matmul, index_select, cat, bitcast)},
}


def describe(memory: bytearray, tensor: Tensor) -> dict[str, Any]:
    """Appends the tensor's storage, aligned for a kernel's widest access."""
    memory += bytes(-len(memory) % 16)
    offset = len(memory) // tensor.storage.itemsize + tensor.offset
    memory += tensor.storage.tobytes()
    return {"of": tensor.dtype, "shape": tensor.shape, "strides": tensor.strides, "offset": offset}


def main(folder: Path, seed: int, count: int) -> None:
    for name, make in OPERATIONS.items():
        memory = bytearray()
        with np.errstate(all="ignore"):
            cases = [make(Draw([seed, index, *name.encode()])) for index in range(count)]
        for case in cases:  # JSON's null would leave a hole in Lua's list
            case["args"] = [False if arg is None else arg for arg in case["args"]]
        (folder / f"{name}.json").write_text(json.dumps(cases, default=partial(describe, memory)))
        memory += bytes(16 - len(memory) % 16)
        np.save(folder / f"{name}.npy", np.frombuffer(memory, "u1"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
