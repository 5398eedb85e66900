"""Prologue, against eager PyTorch and under the compilers."""

import copy
import pickle
import random
import re
from typing import Any

import eager
import pytest
import torch
import transformers
from ropelab import Prologue, Rope
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

DIM = 16


def normed(x: torch.Tensor, weight: Any, bias: Any = 0, centre: bool = False) -> torch.Tensor:
    wide = x.double() - centre * x.double().mean(-1, keepdim=True)
    return wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight + bias


def operands(seq: int, device: str, grad: bool = False) -> tuple[torch.Tensor, ...]:
    """QKV, the two weights and the positions."""
    shapes = (2, seq, 5, DIM), (DIM,), (DIM,)
    leaves = [torch.randn(shape, device=device, requires_grad=grad) for shape in shapes]
    return *leaves, torch.randint(1000, (2, seq), device=device)


def expected(qkv: Any, wq: Any, wk: Any, ids: Any) -> tuple[torch.Tensor, ...]:
    parts = (qkv[:, :, :3], wq), (qkv[:, :, 3:4], wk)
    return tuple(eager.rope(normed(x, weight), ids).float() for x, weight in parts)


class Training(torch.nn.Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.prologue, self.inplace = Prologue(Rope(DIM), {"type": "rms"}), inplace

    def forward(self, qkv: Any, wq: Any, wk: Any, ids: Any) -> Any:
        qkv, options = qkv * 1, {"positions": ids, "inplace": self.inplace}
        return self.prologue(qkv[:, :, :3], qkv[:, :, 3:4], q_weight=wq, k_weight=wk, **options)


class Serving(Training):
    def forward(self, qkv: Any, wq: Any, wk: Any, ids: Any) -> Any:
        pages = qkv.new_zeros(2, 4, 8, 1, DIM)
        slots = torch.arange(ids.numel(), device=ids.device).view(ids.shape)
        cache = {"k": pages[0], "v": pages[1], "slots": slots, "v_scale": 0.5}
        q, k, v = qkv.split([3, 1, 1], 2)
        return self.prologue(q, k, v, q_weight=wq, k_weight=wk, positions=ids, cache=cache), pages


def assert_served(got: Any, *given: Any) -> None:
    (q, k), pages = expected(*given), torch.zeros_like(got[1]).flatten(1, 2)
    pages[:, : given[3].numel()] = torch.stack((k, 2 * given[0][:, :, 4:])).flatten(1, 2)
    torch.testing.assert_close(got, (q, pages.view_as(got[1])))


def test_drawn_calls_match_eager(device: str) -> None:
    draw = random.Random(1)
    for _ in range(60):
        dim, kind, plus = 2 * draw.randint(2, 20), draw.choice(["rms", "layer"]), draw.randint(0, 1)
        prologue = Prologue(Rope(dim), {"type": kind, "weight_offset": plus})
        seq, heads, offset = draw.randint(1, 7), draw.randint(1, 4), draw.randint(0, 10**5)
        shapes = (seq, 2, heads, dim), draw.choice([(dim,), (heads, dim)]), (dim,)
        x, weight, bias = leaves = [torch.randn(s, device=device).requires_grad_() for s in shapes]
        name, inplace = draw.choice("qk"), draw.random() < 0.3
        inputs = {name: x.transpose(0, 1) * 1, f"{name}_weight": weight, f"{name}_bias": bias}
        want = normed(x.transpose(0, 1), plus + weight.double(), bias, kind == "layer")
        want = eager.rope(want, offset + torch.arange(seq)).float()
        got = prologue(**inputs, offset=offset, inplace=inplace)
        assert (got is inputs[name]) == inplace
        seed = torch.randn_like(want)
        pairs = [(y, *torch.autograd.grad(y, leaves, seed)) for y in (got, want)]
        torch.testing.assert_close(*pairs, atol=1e-4, rtol=1e-4)


def test_calls_that_look_alike_keep_their_own_tensors(device: str) -> None:
    prologue, draw = Training().prologue, random.Random(2)
    for _ in range(40):
        qkv, wq, wk, ids = operands(draw.randint(1, 4), device)
        q, k, wk = qkv[:, :, :3].clone(), qkv[:, :, 3:4].clone(), draw.choice([wq, wk])
        keywords = [("q_weight", wq), ("k_weight", wk), ("positions", ids)]
        keywords += [draw.choice([("inplace", True), ("out", {"k": k}), ("inplace", False)])]
        draw.shuffle(keywords)
        torch.testing.assert_close(prologue(q, k, **dict(keywords)), expected(qkv, wq, wk, ids))


def test_fp8_and_a_cache_pass_the_check(device: str) -> None:
    prologue = Prologue(Rope(DIM, layout="thd"), {})
    q, k, v = torch.randn(3, 6, DIM, device=device, dtype=torch.bfloat16).split([4, 1, 1], 1)
    inputs = {"q": q, "k": k, "v": v, "q_weight": torch.randn(DIM, device=device)}
    for impl in ("fused", "unfused"):
        pages = torch.zeros(2, 2, 16, 1, DIM, device=device).to(torch.float8_e4m3fn)
        scale = torch.tensor([0.05], device=device)
        cache = {"k": pages[0], "v": pages[1], "slots": [5, -1, 16], "k_scale": scale}
        options: Any = {"offset": 9, "q_dtype": "f8e4m3", "q_scale": 0.05, "cache": cache}
        y = prologue(**inputs, **options, impl=impl)
        options["arithmetic"] = "exact" if impl == "fused" else "dtype"
        assert y.dtype == torch.float8_e4m3fn and prologue.check(inputs, {"q": y}, **options)
        assert not prologue.check(inputs, {"q": y}, **options | {"offset": 10})


def test_check_names_a_cause_and_reference_answers(device: str) -> None:
    prologue, (qkv, weight, _, ids) = Training().prologue, operands(5, device)
    inputs, want = {"q": qkv, "q_weight": weight}, eager.rope(normed(qkv, weight), ids)
    torch.testing.assert_close(prologue.reference(inputs, positions=ids), {"q": want})
    wrong = eager.rope(normed(qkv, 1 + weight), ids).float()
    assert prologue.check(inputs, {"q": wrong}, positions=ids).cause == "weight_offset"


def test_conform(device: str) -> None:
    def implementation(centre: bool) -> Any:
        def run(t: Any, p: Any, state: Any) -> None:
            for x in t.keys() & {"q", "k"}:
                weight, bias = t.get(f"{x}_weight", 1), t.get(f"{x}_bias", 0)
                t[f"{x}_out"].copy_(eager.rope(normed(t[x], weight, bias, centre)))

        return run

    def supports(p: Any) -> bool:
        return p.plain and p.tensors.v_out is None

    options: Any = {"cases": 0, "device": device, "supports": supports}
    assert Training().prologue.conform(implementation(False), **options).ok
    assert Training().prologue.conform(implementation(True), **options).cause == "type"


def test_bad_input_is_refused_and_nothing_written() -> None:
    prologue: Any = Training().prologue
    x, weight, _, _ = operands(3, "cpu")
    learned, before, pages = weight.clone().requires_grad_(), x.clone(), torch.zeros(1, 8, 5, DIM)
    cache = {"k": pages, "slots": [[0, 1, 2], [3, 4, 5]]}

    def second_derivative() -> None:
        torch.autograd.grad(prologue(x, q_weight=learned).sum(), learned, create_graph=True)

    def tangent() -> None:
        with forward_ad.dual_level():
            prologue(forward_ad.make_dual(x, x.clone()), inplace=True)

    inferred = torch.inference_mode()(x.clone)()
    refusals: dict[str, Any] = {
        "one of q, k and v": lambda: prologue(q_weight=weight),
        "q_weight must be a tensor": lambda: prologue(x, q_weight=[1]),
        'did you mean "positions"': lambda: prologue(x, position=3),
        "q_dtype must be a dtype": lambda: prologue(x, q_dtype="f7"),
        "need an input k": lambda: prologue(x, k_dtype="f16"),
        "the keys of out": lambda: prologue(x, out={"y": x}),
        "the output for q must be": lambda: prologue(x, inplace=True, q_dtype=torch.float16),
        "a cache has no gradient": lambda: prologue(k=x, k_weight=learned, cache=cache),
        "a scale or FP8 has no gradient": lambda: prologue(x, q_weight=learned, q_scale=2.0),
        "view from split": lambda: prologue(x.split(2, 2)[0], q_weight=learned, inplace=True),
        "inference tensor": lambda: prologue(x, inferred, inplace=True),
        "no second derivative": second_derivative,
        "no forward-mode derivative": tangent,
        "norm.type": lambda: Prologue(Rope(DIM), {"type": "batch"}),
        "cannot change": lambda: setattr(prologue, "norm", None),
    }
    for message, call in refusals.items():
        with pytest.raises(Exception, match=re.escape(message)):
            call()
    assert torch.equal(x, before) and not pages.any()


@pytest.mark.parametrize("family", ["Qwen3", "Gemma3"])
def test_from_config_is_the_models_own(family: str) -> None:
    config = getattr(transformers, family.replace("Gemma3", "Gemma3Text") + "Config")(head_dim=DIM)
    module = getattr(getattr(transformers.models, family.lower()), f"modeling_{family.lower()}")
    kind = ["full_attention"] * (family == "Gemma3")
    norm = getattr(module, f"{family}RMSNorm")(DIM, config.rms_norm_eps)
    x, ids = torch.randn(2, 3, 5, DIM, requires_grad=True), torch.randint(99, (2, 5))
    torch.nn.init.normal_(norm.weight)
    tables = getattr(module, f"{family}RotaryEmbedding")(config)(x, ids, *kind)
    want = module.apply_rotary_pos_emb(norm(x), x, *tables)[0]
    made = Prologue.from_config(config, layout="bhsd", layer_type=next(iter(kind), None))
    for prologue in (made, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        got = prologue(x, q_weight=norm.weight, positions=ids)
        pairs = [(y, *torch.autograd.grad(y, (x, norm.weight), want, True)) for y in (got, want)]
        torch.testing.assert_close(*pairs, atol=1e-4, rtol=1e-4)


def test_opcheck(device: str) -> None:
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if op.namespace == "ropelab":
                calls.append((op, args))
            return op(*args, **kwargs or {})

    with Recorder():
        Training()(*operands(3, device))
        Serving()(*operands(3, device))
    (computing, (tensors, *rest)), (writing, arguments) = calls
    leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in tensors]
    torch.library.opcheck(computing, (leaves, *rest))
    copies = [[x.clone() for x in group] for group in arguments[:2]]
    torch.library.opcheck(writing, (*copies, *arguments[2:]))


@pytest.mark.parametrize("inplace", [False, True])
def test_training_compiles_whole(device: str, inplace: bool) -> None:
    torch.compiler.reset()
    backend = "aot_eager" if device == "cpu" else "inductor"
    model = torch.compile(Training(inplace), fullgraph=True, dynamic=True, backend=backend)
    given = operands(7, device, True)
    eager.assert_agree(model(*given), expected(*given), given[:3])


@pytest.mark.parametrize("way", ["eager", "compile", "export", "make_fx"])
def test_serving_is_traced(device: str, way: str) -> None:
    model: Any = Serving()
    if way == "compile":
        model = torch.compile(model, fullgraph=True, backend="aot_eager")
    elif way == "export":
        model = torch.export.export(model, operands(7, device)).run_decompositions({}).module()
    elif way == "make_fx":
        model = make_fx(model)(*operands(7, device))
    given = operands(7, device)
    assert_served(model(*given), *given)
