"""PyTorch's tensors as ropelab's and the reverse, on the same memory."""

import ctypes
from typing import Any

import torch

from ropelab._loans import Loans
from ropelab._native import C, check, ffi

_NUMBERS = {
    torch.float32: C.RL_F32,
    torch.float16: C.RL_F16,
    torch.bfloat16: C.RL_BF16,
    torch.float64: C.RL_F64,
    torch.int32: C.RL_I32,
    torch.int64: C.RL_I64,
    torch.float8_e4m3fn: C.RL_F8E4M3,
    torch.float8_e5m2: C.RL_F8E5M2,
    torch.uint8: C.RL_U8,
    torch.int8: C.RL_I8,
    torch.bool: C.RL_BOOL,
}
_DTYPES = {number: dtype for dtype, number in _NUMBERS.items()}
# By ropelab's names, and by PyTorch's.
DTYPE_NAMES = {ffi.string(C.rl_dtype_name(n)).decode(): dtype for dtype, n in _NUMBERS.items()}
DTYPE_NAMES |= {str(dtype).removeprefix("torch."): dtype for dtype in _NUMBERS}

_CAPSULE_NAME = b"dltensor"  # the capsule keeps only a pointer to it
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def describe(view: Any, tensor: torch.Tensor) -> Any:
    """Fills in an rl_tensor, which does not hold the memory."""
    if tensor.dtype not in _NUMBERS:
        raise TypeError(f"a tensor is {tensor.dtype}, which ropelab does not have")
    if not (tensor.is_cuda or tensor.is_cpu) or tensor.layout != torch.strided or tensor.is_neg():
        raise ValueError("a tensor must be a plain strided one, on a CPU or a CUDA device")
    data, shape = ffi.cast("void *", tensor.data_ptr()), tuple(tensor.shape)
    dtype, device = _NUMBERS[tensor.dtype], tensor.get_device()  # the CPU is -1 to both
    check(C.rl_tensor_wrap(view, data, len(shape), shape, tensor.stride(), dtype, device))
    return view


def lend(view: Any, tensor: torch.Tensor, loans: Loans) -> int:
    """Fills in an rl_tensor that does hold it. Gives the bytes that Lua did not have before."""
    describe(view, tensor)
    owner = tensor.untyped_storage()
    view.storage, new_bytes = loans.lend(owner, owner.data_ptr(), owner.nbytes(), view.device)
    return new_bytes


def adopt(exported: int, dtype: int) -> torch.Tensor:
    """Takes over what rl_host_export made."""
    tensor = torch.from_dlpack(_new_capsule(exported, _CAPSULE_NAME, None))
    return tensor if tensor.dtype == _DTYPES[dtype] else tensor.view(_DTYPES[dtype])
