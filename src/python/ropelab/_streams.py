"""Puts PyTorch's work on the stream that ropelab times and captures."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ropelab._native import C, address_of, check, ffi


@dataclass
class _Pool:
    """Memory that only one graph uses. A replay writes to what the captured calls have freed."""

    gpu: int
    handle: Any
    uses: int = 0
    is_open: bool = False


_pools: dict[int, _Pool] = {}


@functools.cache
def _stream(gpu: int) -> Any:
    stream = ffi.new("void **")
    check(C.rl_device_stream(gpu, stream))
    return torch.cuda.ExternalStream(address_of(stream[0]), device=gpu)


@contextlib.contextmanager
def _in_pool(gpu: int, capture: int) -> Iterator[None]:
    if capture not in _pools:
        _pools[capture] = _Pool(gpu, torch.cuda.graph_pool_handle())
    pool, native = _pools[capture], torch._C
    if pool.is_open:  # Python has called Lua, which has called back
        yield
        return
    # By stream, since autograd allocates on other threads. torch.cuda.use_mem_pool goes by thread.
    native._cuda_beginAllocateCurrentStreamToPool(gpu, pool.handle)
    pool.uses, pool.is_open = pool.uses + 1, True
    try:
        yield
    finally:
        pool.is_open = False
        end = getattr(native, "_cuda_endAllocateToPool", None)  # older releases have the other name
        (end or native._cuda_endAllocateCurrentStreamToPool)(gpu, pool.handle)


@contextlib.contextmanager
def on_stream(gpu: int, capture: int, has_gpu_tensors: bool) -> Iterator[None]:
    """`capture` numbers the graph that is being captured, and is 0 for none."""
    with contextlib.ExitStack() as stack:
        if has_gpu_tensors or torch.cuda.is_initialized():
            stack.enter_context(torch.cuda.device(gpu))
            stack.enter_context(torch.cuda.stream(_stream(gpu)))
            if capture:
                stack.enter_context(_in_pool(gpu, capture))
        yield


def release(capture: int, may_wait: bool) -> None:
    """Call when the graph is gone."""
    pool = _pools.pop(capture, None)
    if pool:
        for _ in range(pool.uses):
            torch._C._cuda_releasePool(pool.gpu, pool.handle)
        if may_wait:  # ropelab's allocator cannot draw on PyTorch's cache
            torch.cuda.empty_cache()
