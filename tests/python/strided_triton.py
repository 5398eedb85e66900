"""RoPE in Triton for any strides, for race.lua."""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def _kernel(
    x: tl.tensor,
    y: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    seq: int,
    heads: int,
    pairs: int,
    xb: int,
    xs: int,
    xh: int,
    xd: int,
    yb: int,
    ys: int,
    yh: int,
    yd: int,
    HEADS: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    token = tl.program_id(0).to(tl.int64)
    b, s = token // seq, token % seq
    h = tl.program_id(1) * HEADS + tl.arange(0, HEADS)[:, None]
    i = tl.arange(0, PAIRS)[None, :]
    inside = (h < heads) & (i < pairs)
    x, y = x + b * xb + s * xs + h * xh, y + b * yb + s * ys + h * yh
    u, v = tl.load(x + i * xd, inside), tl.load(x + (i + pairs) * xd, inside)
    c, t = tl.load(cos + s * pairs + i, i < pairs), tl.load(sin + s * pairs + i, i < pairs)
    tl.store(y + i * yd, u * c - v * t, inside)
    tl.store(y + (i + pairs) * yd, v * c + u * t, inside)


def _launch(x: Any, y: Any, problem: Any, tables: Any, x_strides: Any) -> None:
    (batch, seq, heads, width), group = x.shape, problem.config.heads if problem.config else 4
    launch = _kernel[batch * seq, triton.cdiv(heads, group)]
    blocks = {"HEADS": group, "PAIRS": triton.next_power_of_2(width // 2)}
    launch(x, y, *tables, seq, heads, width // 2, *x_strides, *y.stride(), **blocks)


def right(x: Any, y: Any, problem: Any, tables: Any) -> None:
    _launch(x, y, problem, tables, x.stride())


def faulty(x: Any, y: Any, problem: Any, tables: Any) -> None:
    """Takes the heads to be adjacent."""
    _launch(x, y, problem, tables, (*x.stride()[:2], x.shape[3] * x.stride(3), x.stride(3)))
