"""The Lua library, called from Python."""

import gc
import math
import random
import weakref
from typing import Any

import eager
import pytest
import ropelab
import torch
from ropelab._lua import harness

ROPE = ropelab.Rope(16)


def ignores_strides(x: torch.Tensor) -> torch.Tensor:
    return eager.rope(
        x if 0 in x.stride() else x.as_strided(x.shape, x.new_empty(x.shape).stride())
    )


def is_small(problem: Any) -> bool:
    return problem.batch * problem.seq * problem.heads < 200


def test_check_explain_and_reference(device: str) -> None:
    x = torch.randn(2, 3, 9, 16, device=device).transpose(1, 2)
    y = eager.rope(x, inv_freq=eager.frequencies(16, 123456))
    assert ROPE.check(x, eager.rope(x)) and not ROPE.check(x, y)
    explanation = ROPE.explain(x, y)
    assert (explanation.ok, explanation.cause, explanation.count) == (False, "base", x.numel())
    assert explanation.value == pytest.approx(123456, rel=1e-3)
    assert len(explanation.worst.index) == 4 and "cause: base" in str(explanation)
    ids = torch.randint(999, (2, 9), device=device)
    want = tuple(eager.rope(part.double(), ids) for part in (x, x[:, :, :1]))
    torch.testing.assert_close(ROPE.reference((x, x[:, :, :1]), positions=ids), want)
    with pytest.raises(ValueError, match='did you mean "atol"'):
        ROPE.check(x, y, atoll=1)


def test_the_assertion(device: str) -> None:
    x = torch.randn(2, 9, 3, 32, device=device)[..., ::2]
    ropelab.assert_matches(ROPE, x, eager.rope(x))
    ropelab.assert_matches(ROPE, x, eager.rope)
    wrong = {
        "cause: direction": eager.rope(x, -torch.arange(9)),
        "FAILED": ignores_strides,
        "changed": lambda x: x.copy_(eager.rope(x)),
    }
    for message, y in wrong.items():
        with pytest.raises(AssertionError, match=message):
            ropelab.assert_matches(ROPE, x, y)


def test_conform_catches_a_stride_fault(device: str) -> None:
    options: Any = {"cases": 20, "device": device, "supports": is_small}
    right = ropelab.conform(eager.rope, **options)
    assert right.ok and right.passed > 50
    wrong = ropelab.conform(ignores_strides, rope=ROPE, **options)
    assert not wrong and wrong.passed > 0 and wrong.case.x
    assert not ropelab.conform(ignores_strides, case=wrong.case, device=device)
    assert ropelab.conform(eager.rope, case=wrong.case, device=device)


def test_conform_holds_a_function_to_the_given_plan(device: str) -> None:
    rope = ropelab.Rope(8, base=500, layout="bhsd")

    def mine(x: torch.Tensor) -> torch.Tensor:
        return eager.rope(x.transpose(1, 2), inv_freq=eager.frequencies(8, 500)).transpose(1, 2)

    options: Any = {"cases": 20, "device": device, "supports": is_small}
    assert ropelab.conform(mine, rope=rope, **options).passed > 50
    assert ropelab.conform(mine, rope=rope.replace(base=600), **options).cause == "base"


def test_conform_with_a_problem_a_state_and_a_backward(device: str) -> None:
    def supports(problem: Any) -> Any:
        plan = problem.rope
        usual = plan.layout == "bshd" and plan.pairing == "half" and plan.rotary_offset == 0
        return is_small(problem) and problem.plain and usual and plan.base == 500000, "not this"

    def prepare(problem: Any) -> Any:
        return torch.arange(problem.seq), problem.rope.inv_freq(device="cpu")

    def forward(x: Any, y: Any, problem: Any, state: Any) -> None:
        y.copy_(problem.rope.amplitude * eager.rope(x, *state))

    options: Any = {"supports": supports, "prepare": prepare, "cases": 0, "device": device}
    verdict = ropelab.conform(forward, backward=forward, **options)
    assert (verdict.ok, verdict.cause) == (False, "direction")
    assert ropelab.conform(forward, **options).reasons["not this"] > 0


def test_an_exception_in_a_case_is_its_failure() -> None:
    verdict = ropelab.conform(lambda x: x[5], device="cpu")
    assert not verdict and "IndexError" in verdict.reason and __file__ in verdict.reason
    assert "must return a tensor" in ropelab.conform(lambda x: None, device="cpu").reason

    def stop(x: Any) -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ropelab.conform(stop, device="cpu")


def test_bench_keeps_strides_and_aliasing_on_copies(device: str) -> None:
    qkv, marker, seen = torch.randn(4, 6, 8, device=device), object(), set()
    before = qkv.clone()

    def run(q: Any, rest: Any, other: Any) -> None:
        seen.add((q.stride(), rest["k"].data_ptr() - q.data_ptr(), other))
        q.mul_(0.5)

    args = qkv[:, :2].mT, {"k": qkv[:, 2:4]}, marker
    timing = ropelab.bench(run, args=args, bytes=512, budget_us=2000)
    assert seen == {((48, 1, 8), 64, marker)} and torch.equal(qkv, before)
    assert timing.gbps == pytest.approx(0.512 / timing.median_us) and timing.mode == "steady"
    with pytest.raises(ZeroDivisionError):
        ropelab.bench(lambda: 1 / 0)
    with pytest.raises(TypeError, match="args must be a tuple"):
        ropelab.bench(run, args=qkv)


def test_a_captured_function_may_allocate_and_differentiate(gpu: str) -> None:
    x = torch.randn(8, 512, 8, 16, device=gpu, requires_grad=True)

    def step(x: Any) -> Any:
        return torch.autograd.grad(ROPE(x * 2).square().sum(), x)

    ropelab.bench(step, args=(x,), budget_us=2000)
    reserved, mine = torch.cuda.memory_reserved(), torch.ones(1 << 20, device=gpu)
    assert ropelab.bench(step, args=(x,), budget_us=2000).mode == "steady"
    assert bool((mine == 1).all()) and torch.cuda.memory_reserved() < reserved + (1 << 30)


def draw_value(draw: random.Random, depth: int = 0) -> Any:
    kind = draw.randrange(6 if depth < 3 else 4)
    if kind == 0:
        return "".join(draw.choices('a"\\\n\0]]--\x7fé€😀\udcff%s9', k=draw.randrange(9)))
    if kind == 1:
        return draw.choice([True, False, math.inf, -math.inf, 2**53, -(2**53), 5e-324])
    if kind in (2, 3):
        return draw.uniform(-1, 1) * 10 ** draw.randint(-30, 30)
    items = [draw_value(draw, depth + 1) for _ in range(draw.randint(1, 4))]
    return items if kind == 4 else {f"k{draw_value(draw, 3)}": item for item in items}


def test_values_come_back_as_they_went() -> None:
    select, draw = harness.module("ropelab.base.tables").merge, random.Random(1)
    for _ in range(300):
        sent = {"value": draw_value(draw)}
        assert select(sent) == sent
    assert math.isnan(select({"value": math.nan}).value)
    marker, endless = object(), []  # type: ignore[var-annotated]
    assert select({"value": marker}).value is marker
    endless.append(endless)
    with pytest.raises(ValueError, match="holds itself"):
        select({"value": endless})


@pytest.mark.parametrize(
    "name",
    "float32 float16 bfloat16 float64 int32 int64 uint8 int8 bool "
    "float8_e4m3fn float8_e5m2".split(),
)
def test_a_tensor_crosses_without_a_copy(name: str, device: str) -> None:
    x = torch.rand(4, 5, 6, device=device).mul(9).to(getattr(torch, name))[1:, :, ::2].mT
    for view in (x, x[0, 0, 0], x[:, :1].expand(3, 7, 5), x[:0]):
        back = harness.module("ropelab.base.tables").merge({"x": view}).x
        assert (back.shape, back.dtype, back.data_ptr()) == (view.shape, x.dtype, view.data_ptr())
        assert back.stride() == view.stride() or not view.numel()


def test_memory_lasts_while_either_side_has_it() -> None:
    rl = harness.module("ropelab")
    gc.collect()
    harness.call("collect")
    before, mine = rl.memory_in_use("cpu"), rl.full([1000], 7, device="cpu")[10:]
    x = torch.full((9,), 3.0)
    storage, back = weakref.ref(x.untyped_storage()), rl.cat([x, x])
    del x
    harness.call("collect")
    assert storage() is None and rl.memory_in_use("cpu") == before + 4 * (1000 + 18)
    assert (mine.sum(), back.sum()) == (6930, 54)
    del mine, back
    assert rl.memory_in_use("cpu") == before
