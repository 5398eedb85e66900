"""The memory's limit: a copy of 16 bytes a thread. PyTorch's own becomes a slower memcpy node."""

import torch
import triton
import triton.language as tl

WARPS = 8
WORDS_PER_BLOCK = WARPS * 32 * 4


@triton.jit
def copy_words(source: tl.tensor, target: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i, i < count), i < count)


def copy(flat: torch.Tensor) -> torch.Tensor:
    source = flat.view(torch.int32)
    target, count = torch.empty_like(source), len(source)
    grid = (triton.cdiv(count, WORDS_PER_BLOCK),)
    copy_words[grid](source, target, count, BLOCK=WORDS_PER_BLOCK, num_warps=WARPS)
    return target.view(flat.dtype)
