"""The tensors of a C call that is made again and again."""

from collections.abc import Sequence
from typing import Any

import torch

from ropelab._native import ffi
from ropelab._tensors import describe
from ropelab._values import Slot

# To ropelab a null stream means its own, so CUDA's default stream goes by its other name.
LEGACY_DEFAULT_STREAM = 1
_WIDEST_ELEMENT = 8


class Slots:
    """rl_tensor structs at fixed addresses. Most calls change only where their data is."""

    def __init__(self, count: int) -> None:
        self._views = [ffi.new("rl_tensor *") for _ in range(count)]
        self._data = [ffi.cast("uintptr_t *", ffi.addressof(view, "data")) for view in self._views]
        self._forms: list[Any] = [None] * count

    def __iter__(self) -> Any:
        return map(Slot, self._views)

    def fill(self, tensors: Sequence[torch.Tensor]) -> None:
        forms, data = self._forms, self._data
        for i, x in enumerate(tensors):
            address = x.data_ptr()
            form = x.shape, x.stride(), x.dtype, x.get_device(), address % _WIDEST_ELEMENT
            if form == forms[i]:
                data[i][0] = address
            else:
                describe(self._views[i], x)
                forms[i] = form


def stream_of(x: torch.Tensor) -> Any:
    """PyTorch's current stream on a tensor's GPU."""
    stream = torch._C._cuda_getCurrentRawStream(x.get_device())
    return ffi.cast("void *", stream or LEGACY_DEFAULT_STREAM)
