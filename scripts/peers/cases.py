"""The shapes that benchmark.py times, their inputs, and the check of an output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

BASE = 10000.0
POSITION_LIMIT = 8192
SAMPLED_TOKENS = 64
CPU_SEQ, CPU_BATCH = 8, 2


@dataclass(frozen=True)
class Case:
    """Tensors in `bshd` with half pairing. `heads` has Q's, and K's if there is one."""

    name: str
    seq: int
    batch: int
    heads: tuple[int, ...]
    head_dim: int
    rotary_dim: int
    dtype: torch.dtype
    inplace: bool = False
    position_ids: bool = False

    @property
    def sizes(self) -> list[int]:
        return [self.batch * self.seq * heads * self.head_dim for heads in self.heads]

    @property
    def bytes(self) -> int:
        return sum(self.sizes) * self.dtype.itemsize

    def shrunk(self) -> "Case":
        return replace(self, seq=min(self.seq, CPU_SEQ), batch=min(self.batch, CPU_BATCH))

    def __str__(self) -> str:
        heads = "+".join(map(str, self.heads))
        heads = f"({heads})" if len(self.heads) > 1 else heads
        dtype = "f32" if self.dtype == torch.float32 else "bf16"
        parts = [f"{self.seq}x{self.batch}x{heads}x{self.head_dim} {dtype}"]
        parts += [f"{self.rotary_dim} rotated"] * (self.rotary_dim < self.head_dim)
        return ", ".join(parts + ["in place"] * self.inplace + ["ids"] * self.position_ids)


CASES = (
    Case("f32", 4096, 16, (32,), 128, 128, torch.float32),
    Case("bf16", 4096, 16, (32,), 128, 128, torch.bfloat16),
    Case("f32_half", 4096, 16, (32,), 128, 64, torch.float32),
    Case("bf16_half", 4096, 16, (32,), 128, 64, torch.bfloat16),
    Case("dim_512", 4096, 16, (32,), 512, 512, torch.float32),
    Case("heads_8", 4096, 16, (8,), 128, 128, torch.float32),
    Case("one_head", 65536, 8, (1,), 64, 64, torch.bfloat16),
    Case("grouped", 8192, 1, (32, 8), 128, 128, torch.bfloat16, inplace=True),
    Case("partial_80", 8192, 1, (32, 32), 80, 32, torch.bfloat16, inplace=True),
    Case("partial_256", 8192, 1, (16, 16), 256, 64, torch.bfloat16, inplace=True),
    *(
        Case(f"tokens_{n}", n, 1, (32, 8), 128, 128, torch.bfloat16, True, position_ids=True)
        for n in (1, 32, 256, 512, 2048)
    ),
)


class Problem:
    """A case's input on a device, in one flat buffer, and its angles in f64."""

    def __init__(self, case: Case, device: torch.device, backward: bool, seed: int) -> None:
        self.case, self.device, self.backward = case, device, backward
        # A capture that fails leaves the default generator unusable.
        random = torch.Generator(device).manual_seed(seed)
        self.input = torch.randn(sum(case.sizes), dtype=case.dtype, device=device, generator=random)
        self.positions = torch.arange(case.seq, device=device)
        if case.position_ids:
            self.positions.random_(1, POSITION_LIMIT, generator=random)
        self.angles = self.angles_at(self.positions)
        tokens = case.batch * case.seq
        self.sample = torch.randint(tokens, (SAMPLED_TOKENS,), device=device, generator=random)
        self.sample[0], self.sample[-1] = 0, tokens - 1

    def angles_at(self, positions: torch.Tensor) -> torch.Tensor:
        width = self.case.rotary_dim
        steps = torch.arange(0, width, 2, dtype=torch.float64, device=self.device)
        return positions[:, None] * BASE ** (-steps / width)

    def tables(self, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        """cos and sin of each token of a sequence, [seq, pairs]."""
        return self.angles.cos().to(dtype), self.angles.sin().to(dtype)

    def tensors(self, buffer: torch.Tensor) -> list[torch.Tensor]:
        case = self.case
        return [x.view(case.batch, case.seq, -1, case.head_dim) for x in buffer.split(case.sizes)]

    def check(self, outputs: Sequence[torch.Tensor]) -> tuple[bool, float]:
        """Whether the sampled tokens match the f64 answer, and their largest error."""
        case, pairs = self.case, self.case.rotary_dim // 2
        if len(outputs) > len(case.heads):
            outputs = [torch.cat(list(outputs))]
        tokens = self.sample // case.seq, self.sample % case.seq
        angles = self.angles[tokens[1], None] * (-1 if self.backward else 1)
        # Some peers round the tables and each product to the dtype, or take sines in f32.
        tolerance = max(2 * torch.finfo(case.dtype).eps, 1e-5)
        right, largest = True, []
        for x, y in zip(self.tensors(self.input), outputs, strict=True):
            if (y.shape, y.dtype) != (x.shape, x.dtype):
                raise ValueError(f"the output is {y.dtype} {list(y.shape)}, unlike the input")
            u, v, rest = x[tokens].double().tensor_split((pairs, 2 * pairs), -1)
            c, s = angles.cos(), angles.sin()
            error = (y[tokens].double() - torch.cat((c * u - s * v, c * v + s * u, rest), -1)).abs()
            allowed = tolerance * (u.abs() + v.abs())
            right &= bool((error <= torch.cat((allowed, allowed, 0 * rest), -1)).all())
            largest.append(error.max())
        return right, float(torch.stack(largest).max())
