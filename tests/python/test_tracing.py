"""The registered operators, under all that records or transforms a program."""

import io
from typing import Any

import eager
import pytest
import ropelab
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

DIM = 16


class Block(torch.nn.Module):
    """One call of each kind."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.scaled = ropelab.Rope(DIM, scaling={"type": "linear", "factor": 2})
        angles = (torch.arange(64)[:, None] * eager.frequencies(DIM)).float().to(device)
        self.tabled = ropelab.Rope(DIM, cos=angles.cos(), sin=angles.sin())
        self.image = ropelab.Rope(DIM, sections=[8])

    def forward(self, qk: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        qk = qk * 1
        self.scaled(qk[:, :, :2], qk[:, :, 2:], positions=ids, inplace=True)
        y = self.tabled(qk, offset=3)
        return self.image(y, grid={"shape": [qk.shape[1]], "step": [0.25]})


def expected(qk: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return eager.rope(qk, ids.cpu() / 2 + 3 + 1.25 * torch.arange(qk.shape[1]))


def inputs(seq: int, device: str, grad: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    qk = torch.randn(2, seq, 3, DIM, device=device, requires_grad=grad)
    return qk, torch.randint(1000, (2, seq), device=device)


@pytest.mark.parametrize("grad", [False, True])
def test_opcheck(device: str, grad: bool) -> None:
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if op.namespace == "ropelab":
                calls.append((op, args))
            return op(*args, **kwargs or {})

    block = Block(device)
    with Recorder():
        block(*inputs(5, device))
    assert [str(op) for op, _ in calls] == ["ropelab.rope_.default", *["ropelab.rope.default"] * 2]
    for op, (first, *rest) in calls[grad:]:
        leaves = [x.clone().requires_grad_() for x in first] if grad else first
        torch.library.opcheck(op, (leaves, *rest))


@pytest.mark.parametrize("grad", [False, True])
def test_fullgraph_with_dynamic_shapes(device: str, grad: bool) -> None:
    torch.compiler.reset()
    backend = "aot_eager" if device == "cpu" else "inductor"
    block = torch.compile(Block(device), fullgraph=True, dynamic=True, backend=backend)
    for seq in (5, 9):
        qk, ids = inputs(seq, device, grad)
        with torch.compiler.set_stance("default" if seq == 5 else "fail_on_recompile"):
            got, want = block(qk, ids), expected(qk, ids)
        eager.assert_agree([got], [want], [qk]) if grad else torch.testing.assert_close(got, want)


def test_a_changing_offset_compiles_twice_at_most() -> None:
    rope, x = ropelab.Rope(DIM), torch.randn(1, 1, 2, DIM)
    step = torch.compile(lambda x, past: rope(x, offset=past), fullgraph=True, backend="aot_eager")
    for past in range(2, 7):
        with torch.compiler.set_stance("default" if past < 4 else "fail_on_recompile"):
            torch.testing.assert_close(step(x, past), eager.rope(x, [past]))


@pytest.mark.parametrize("strict", [False, True])
def test_export_survives_a_file(device: str, strict: bool) -> None:
    seq, file = torch.export.Dim("seq", min=2, max=32), io.BytesIO()
    program = torch.export.export(
        Block(device), inputs(5, device), dynamic_shapes=({1: seq}, {1: seq}), strict=strict
    )
    torch.export.save(program.run_decompositions({}), file)
    file.seek(0)
    other = inputs(7, device)
    torch.testing.assert_close(torch.export.load(file).module()(*other), expected(*other))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx(device: str, mode: str) -> None:
    trace = make_fx(Block(device), tracing_mode=mode, _allow_non_fake_inputs=True)
    graph, other = trace(*inputs(5, device)), inputs(7 if mode == "symbolic" else 5, device)
    torch.testing.assert_close(graph(*other), expected(*other))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("inplace", [False, True])
def test_jit_trace(inplace: bool) -> None:
    rope = ropelab.Rope(DIM)

    def rotate(x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return rope(x * 1, positions=ids, inplace=inplace)

    other = inputs(5, "cpu")
    traced = torch.jit.trace(rotate, inputs(5, "cpu"))
    torch.testing.assert_close(traced(*other), eager.rope(*other))


def test_the_operator_itself_carries_tangents() -> None:
    x, tangent, dual = (
        torch.randn(1, 3, 1, DIM),
        torch.randn(1, 3, 1, DIM),
        torch.autograd.forward_ad,
    )
    rope = ropelab.Rope(DIM)
    graph = make_fx(lambda x: rope(x))(x)
    with dual.dual_level():
        got = dual.unpack_dual(graph(dual.make_dual(x, tangent))).tangent
        torch.testing.assert_close(got, eager.rope(tangent))
