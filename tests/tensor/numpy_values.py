"""Every dtype in NumPy alone, and drawn tensors of them, for numpy_cases.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

NATIVE = {"f16": "f2", "f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "u8": "u1", "i8": "i1"}
FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["u8", "i8", "i32", "i64"]
FP8 = ["f8e4m3", "f8e5m2"]
ALL = [*FLOATS, *INTEGERS, "bool", *FP8]


def sizes_of(exponent_bits: int, fraction_bits: int, count: int) -> np.ndarray:
    """What the first `count` codes of a floating format mean."""
    exponent, fraction = np.divmod(np.arange(count), 2**fraction_bits)
    bias = 2 ** (exponent_bits - 1) - 1
    steps = np.where(exponent > 0, fraction + 2**fraction_bits, fraction)
    return steps * 2.0 ** (np.maximum(exponent, 1) - bias - fraction_bits)


# FP8 stops at its largest value, and so saturates. bf16 goes one further, to the code of infinity.
SIZES = {
    "f8e4m3": sizes_of(4, 3, 0x7F),
    "f8e5m2": sizes_of(5, 2, 0x7C),
    "bf16": sizes_of(8, 7, 0x7F81),
}


def is_integer(dtype: str) -> bool:
    return dtype in INTEGERS or dtype == "bool"


def nearest_codes(values: np.ndarray, dtype: str) -> np.ndarray:
    sizes, sign = SIZES[dtype], 0x8000 if dtype == "bf16" else 0x80
    above = np.clip(np.searchsorted(sizes, np.abs(values)), 1, len(sizes) - 1)
    tie = (sizes[above - 1] + sizes[above]) / 2
    down = (np.abs(values) < tie) | ((np.abs(values) == tie) & (above % 2 == 1))
    codes = np.where(np.isnan(values), sign - 1, above - down + sign * np.signbit(values))
    return codes.astype("u2" if dtype == "bf16" else "u1")


def encode(values: Any, dtype: str) -> np.ndarray:
    """The stored form of f64 or i64 values, converted as the manual says."""
    values = np.asarray(values)
    if dtype in SIZES:
        return nearest_codes(values.astype("f8"), dtype)
    if dtype == "bool":
        return np.asarray(values != 0)
    if dtype in FLOATS:
        return values.astype("f8").astype(NATIVE[dtype])
    limits = np.iinfo(NATIVE[dtype])
    if values.dtype.kind == "f":
        whole = np.where(np.abs(values) < 2.0**63, values, 0).astype("i8")
        values = np.where(
            values >= 2.0**63, 2**63 - 1, np.where(values <= -(2.0**63), -(2**63), whole)
        )
    return np.asarray(np.clip(values.astype("i8"), limits.min, limits.max)).astype(NATIVE[dtype])


def decode(stored: np.ndarray, dtype: str) -> np.ndarray:
    """As f64, or as i64 for integers."""
    if dtype == "bf16":
        return np.asarray(stored.astype("u4") << np.uint32(16)).view("f4").astype("f8")
    if dtype in FP8:
        beyond = [np.nan] if dtype == "f8e4m3" else [np.inf, np.nan, np.nan, np.nan]
        sizes = np.concatenate([SIZES[dtype], beyond])
        return np.asarray(np.concatenate([sizes, -sizes])[stored])
    return stored.astype("i8" if is_integer(dtype) else "f8")


@dataclass
class Tensor:
    """A view of `storage`. Strides and the offset count elements."""

    dtype: str
    storage: np.ndarray
    shape: list[int]
    strides: list[int]
    offset: int = 0

    @property
    def stored(self) -> np.ndarray:
        steps = [stride * self.storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(self.storage[self.offset :], self.shape, steps)

    @property
    def values(self) -> np.ndarray:
        return decode(self.stored, self.dtype)


def dense(values: Any, dtype: str) -> Tensor:
    stored = encode(values, dtype)
    strides = [int(np.prod(stored.shape[dim + 1 :])) for dim in range(stored.ndim)]
    return Tensor(dtype, stored.reshape(-1), list(stored.shape), strides)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan, 1e-7, 1e-40, 448, 65504, -750]
EXTREME = [5e-324, 3.3e38, -1.7e308, 2.0**63, 2.0**31]


class Draw:
    def __init__(self, seed: list[int]) -> None:
        self.random = np.random.default_rng(seed)

    def below(self, count: int) -> int:
        return int(self.random.integers(count))

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def pick(self, choices: list[Any]) -> Any:
        return choices[self.below(len(choices))]

    def shape(self, least: int = 0, most: int = 4, empty: bool = True) -> list[int]:
        """Small, but for one size that may cross a vector, a warp or a CPU thread's piece."""
        shape = [self.pick([1, 2, 3, 4, 5]) for _ in range(least + self.below(most - least + 1))]
        if shape and self.chance(0.6):
            size = self.pick([8, 16, 31, 33, 64, 130, 257, 1025, 2100])
            shape[self.pick([-1, self.below(len(shape))])] = size
        if shape and empty and self.chance(0.05):
            shape[self.below(len(shape))] = 0
        return shape

    def broadcastable(self, shape: list[int]) -> list[int]:
        if self.chance(0.5):
            return shape
        return [1 if self.chance(0.3) else size for size in shape[self.below(len(shape) + 1) :]]

    def dim(self, dim: int, ndim: int) -> int:
        """Lua's name for a dimension that counts from 0."""
        return self.pick([dim + 1, dim - ndim])

    def contents(self, count: int, dtype: str, extreme: bool) -> np.ndarray:
        if dtype == "bool":
            return self.random.integers(2, size=count)
        if dtype in INTEGERS:
            limit = self.pick([4, 200, 2**31, 2**63 - 1] if extreme else [4, 200])
            return self.random.integers(-limit, limit, size=count)
        values = self.random.normal(size=count) * self.pick([1e-3, 1, 1, 30])
        if self.chance(0.3):
            values = np.round(values)  # so that operands are sometimes equal
        special = self.random.choice(SPECIAL + EXTREME if extreme else SPECIAL, size=count)
        return np.where(self.random.random(count) < self.pick([0, 0.002, 0.3]), special, values)

    def tensor(
        self, shape: list[int], dtype: str, extreme: bool = True, writable: bool = False
    ) -> Tensor:
        """Dense, or with any of another order, gaps, an offset and repeats."""
        plain, order = self.chance(0.35), list(reversed(range(len(shape))))
        if not plain and self.chance(0.5):
            self.random.shuffle(order)
        strides, reach = [0] * len(shape), 1 if plain else self.pick([1, 1, 2])
        for dim in order:
            if plain or writable or self.chance(0.9):
                strides[dim] = reach
                reach = reach * max(shape[dim], 1) + (0 if plain else self.pick([0, 0, 1, 8]))
        offset = 0 if plain else self.pick([0, 1, 8])
        storage = encode(self.contents(offset + reach, dtype, extreme), dtype)
        return Tensor(dtype, storage, shape, strides, offset)
