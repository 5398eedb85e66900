#!/usr/bin/env python3
"""The host time of a RoPE call on one token, by each way of reaching the same kernel.

Needs the package `ropelab`. Prints the least of many rounds, in microseconds a call.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import ropelab
import torch
from ropelab import _rope_launch

CALLS, ROUNDS = 100, 200

device = "cuda" if torch.cuda.is_available() else "cpu"
rope = ropelab.Rope(16)
# So small that a CPU's kernel adds little.
q, k = (torch.randn(1, 1, heads, 16, dtype=torch.bfloat16, device=device) for heads in (4, 1))
leaves = [x.clone().requires_grad_() for x in (q, k)]
ids = torch.tensor([5], device=device)
request = _rope_launch.Request(rope._plan, [], None, ids, None, 0, False, "{}", [], [])
prologue, weight = ropelab.Prologue(rope, {}), torch.ones(16, device=device)
normed: dict[str, Any] = {"q_weight": weight, "k_weight": weight, "positions": ids}


@torch.library.custom_op("overhead::rope", mutates_args=())
def custom(xs: Sequence[torch.Tensor], positions: torch.Tensor) -> list[torch.Tensor]:
    return _rope_launch.rotate(xs, request)


custom.register_autograd(lambda ctx, gradients: (gradients, None))

WAYS: dict[str, Callable[[], Any]] = {
    "rope(q, k, positions=ids)": lambda: rope(q, k, positions=ids),
    "the same in place": lambda: rope(q, k, positions=ids, inplace=True),
    "the same, needing gradients": lambda: rope(*leaves, positions=ids),
    "through torch.library.Library": lambda: torch.ops.ropelab.rope.default([q, k], *request),
    "through torch.library.custom_op": lambda: custom([q, k], ids),
    "prologue(q, k, ...), with weights": lambda: prologue(q, k, **normed),
    "q + q": lambda: q + q,
}

least = dict.fromkeys(WAYS, math.inf)
for _ in range(ROUNDS):
    for name, call in WAYS.items():
        began = time.perf_counter()
        for _ in range(CALLS):
            call()
        least[name] = min(least[name], time.perf_counter() - began)
        rope.sync()
for name, seconds in least.items():
    print(f"{1e6 * seconds / CALLS:5.1f}  {name}")
