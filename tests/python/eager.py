"""RoPE in plain PyTorch, which shares nothing with ropelab."""

from typing import Any

import torch


def frequencies(width: int, base: float = 10000) -> torch.Tensor:
    return base ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)


def turn(x: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    """Angles are [..., seq, pairs], and x is bshd, paired by halves."""
    angles, pairs = angles.to(x.device).unsqueeze(-2), angles.shape[-1]
    u, v, rest = x.double().tensor_split((pairs, 2 * pairs), -1)
    c, s = angles.cos(), angles.sin()
    return torch.cat((c * u - s * v, c * v + s * u, rest), -1).to(x.dtype)


def rope(x: torch.Tensor, positions: Any = None, inv_freq: Any = None) -> torch.Tensor:
    positions = torch.arange(x.shape[1]) if positions is None else torch.as_tensor(positions)
    inv_freq = frequencies(x.shape[-1]) if inv_freq is None else inv_freq
    return turn(x, positions.cpu().double()[..., None] * inv_freq)


def assert_agree(got: Any, want: Any, leaves: Any) -> None:
    """In values, and in the gradients of the leaves."""
    torch.testing.assert_close(got, want)
    seeds = [torch.randn_like(y) for y in want]
    torch.testing.assert_close(*(torch.autograd.grad(ys, leaves, seeds) for ys in (got, want)))
