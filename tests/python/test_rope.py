"""Rope, called eagerly."""

import copy
import gc
import json
import pickle
import random
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import eager
import pytest
import torch
from ropelab import Rope
from ropelab._lua import harness
from torch.autograd import forward_ad

BATCH, SEQ, DIM = 2, 6, 16
COUNTED, FREQUENCIES = torch.arange(SEQ), eager.frequencies(DIM)


def randn(heads: int, device: str = "cpu", **options: Any) -> torch.Tensor:
    return torch.randn(BATCH, SEQ, heads, DIM, device=device, **options)


def test_drawn_calls_match_eager(device: str) -> None:
    draw = random.Random(1)
    for _ in range(150):
        batch, seq, pairs = draw.randint(1, 3), draw.randint(1, 9), draw.randint(1, 12)
        head_dim, base = 2 * pairs + draw.choice([0, 0, 3]), draw.choice([100, 1e4, 5e5])
        dtype = draw.choice([torch.float32, torch.float16, torch.bfloat16])
        rope, inplace = Rope(head_dim, rotary_dim=2 * pairs, base=base), draw.random() < 0.3
        start, step = draw.randint(0, 2), draw.randint(1, 2)
        leaves = [
            torch.randn(seq, batch, draw.randint(1, 4), start + step * head_dim, device=device)
            .to(dtype)
            .requires_grad_(True)
            for _ in range(2)
        ]
        xs = [x.clone().transpose(0, 1)[..., start::step] for x in leaves]
        ids = torch.randint(10**6, (batch, seq), device=device)
        want = [eager.rope(x, ids, eager.frequencies(2 * pairs, base)) for x in xs]
        with torch.no_grad():
            torch.testing.assert_close(rope(*xs, positions=ids), tuple(want))
        xs = [x.clone().transpose(0, 1)[..., start::step] for x in leaves]
        got = rope(*xs, positions=ids, inplace=inplace)
        assert (got[0] is xs[0] and got[1] is xs[1]) == inplace
        eager.assert_agree(list(got), want, leaves)


def test_every_option(device: str) -> None:
    x, few = randn(3, device, requires_grad=True), FREQUENCIES[::2]
    order, ends = torch.arange(DIM).view(-1, 2).T.flatten(), [0, SEQ, 2 * SEQ]
    angles = (COUNTED[:, None] * FREQUENCIES).float().to(device)
    cos, sin, plain = angles.cos(), angles.sin(), Rope(DIM)
    rows, columns = COUNTED // 3, COUNTED % 3
    on_grid = torch.cat((rows[:, None] * FREQUENCIES[:3], columns[:, None] * FREQUENCIES[3:]), 1)
    gain = ((torch.arange(0, DIM, 2) + 0.4 * DIM) / (1.4 * DIM)) ** (COUNTED[:, None, None] / 8)
    linear = {"type": "linear", "factor": 4}

    def cases() -> Any:
        yield Rope(DIM, rotary_dim=8)(x), eager.rope(x, COUNTED, few)
        yield (
            Rope(DIM, rotary_dim=8, rotary_offset=8)(x),
            eager.rope(x.roll(8, -1), COUNTED, few).roll(8, -1),
        )
        yield Rope(DIM, pairing="interleaved")(x)[..., order], eager.rope(x[..., order])
        yield Rope(DIM, inv_freq=FREQUENCIES / 4, angles="f32")(x), eager.rope(x, COUNTED / 4)
        yield Rope(DIM, scaling=linear)(x), eager.rope(x, COUNTED / 4)
        yield Rope(DIM, amplitude=2)(x), 2 * eager.rope(x)
        yield Rope(DIM, layout="bhsd")(x.transpose(1, 2)), eager.rope(x).transpose(1, 2)
        yield Rope(DIM, layout="thd")(x.flatten(0, 1), cu_seqlens=ends), eager.rope(x).flatten(0, 1)
        yield Rope(DIM, cos=cos, sin=sin)(x), eager.rope(x)
        yield Rope(DIM, cos_sin=torch.cat((cos, sin), 1))(x), eager.rope(x)
        yield Rope(DIM, freqs=angles.repeat(1, 2))(x), eager.rope(x)
        yield Rope(DIM, sections=[3, 5])(x, grid={"shape": (2, 3)}), eager.turn(x, on_grid)
        yield Rope(DIM, xpos={"scale_base": 8})(x), eager.rope(x) * gain.repeat(1, 1, 2).to(device)
        yield plain(x, offset=2**24), eager.rope(x, COUNTED + 2**24)
        yield plain(x, offset=[3, 70]), eager.rope(x, COUNTED + torch.tensor([[3], [70]]))
        yield plain(x, positions=(COUNTED / 8).tolist()), eager.rope(x, COUNTED / 8)
        yield plain(x, cp=(2, 0)), eager.rope(x, [0, 1, 2, 9, 10, 11])
        yield plain(x, cp={"size": 2, "rank": 1}), eager.rope(x, COUNTED + 3)
        yield plain(x, backward=True), eager.rope(x, -COUNTED)
        yield plain(x, out=torch.empty_like(x)), eager.rope(x)
        yield plain(x, impl="naive"), eager.rope(x)
        yield plain(x, impl="unfused"), eager.rope(x)
        config = {"threads": 2} if device == "cpu" else {"block_size": 64}
        yield plain(x, config=config), eager.rope(x)

    for got, want in cases():
        eager.assert_agree([got], [want], [x])


def test_a_table_is_read_at_each_call(device: str) -> None:
    x, table = randn(2, device), torch.zeros(SEQ, DIM, device=device)
    rope = Rope(DIM, freqs=table)
    assert torch.equal(rope(x), x)
    table.copy_((COUNTED[:, None] * FREQUENCIES).repeat(1, 2))
    torch.testing.assert_close(rope(x), eager.rope(x))


def test_views_of_qkv_in_place(device: str) -> None:
    leaf = randn(8, device, requires_grad=True)
    qkv = leaf.clone()
    Rope(DIM)(qkv[:, :, :4], qkv[:, :, 4:6], inplace=True)
    eager.assert_agree([qkv], [torch.cat((eager.rope(leaf[:, :, :6]), leaf[:, :, 6:]), 2)], [leaf])


def test_a_frozen_k_stays_frozen(device: str) -> None:
    q, k = randn(4, device, requires_grad=True), randn(2, device)
    got = Rope(DIM)(q, k)
    assert not got[1].requires_grad
    eager.assert_agree([got[0].sum(1)], [eager.rope(q).sum(1)], [q])


def test_second_derivative(device: str) -> None:
    x = randn(2, device, requires_grad=True)
    ys = Rope(DIM)(x), eager.rope(x)
    got, want = (torch.autograd.grad(y.sin().sum(), x, create_graph=True) for y in ys)
    eager.assert_agree(got, want, [x])


@pytest.mark.parametrize("inplace", [False, True])
def test_tangents_are_carried(device: str, inplace: bool) -> None:
    q, k, tangent = randn(2, device), randn(1, device), randn(2, device)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(q.clone(), tangent.clone())
        got = Rope(DIM)(dual, k.clone(), offset=3, inplace=inplace)[0]
        want = eager.rope(q, COUNTED + 3), eager.rope(tangent, COUNTED + 3)
        torch.testing.assert_close(tuple(forward_ad.unpack_dual(got)), want)


def test_what_autograd_would_refuse_is_left_untouched(device: str) -> None:
    leaf, rope = randn(4, device, requires_grad=True), Rope(DIM)
    with torch.inference_mode():
        inferred = randn(4, device)
    made = leaf * 1
    with torch.no_grad():
        unseen = made[:]
    refusals = [
        (leaf, "leaf that requires grad"),
        (leaf[:, :, :2], "leaf that requires grad"),
        ((leaf * 1).split(2, 2)[0], "view from split"),
        (unseen, "made without grad"),
        (inferred, "inference tensor"),
    ]
    for k, message in refusals:
        q = randn(2, device)
        before = q.clone(), k.detach().clone()
        with pytest.raises(ValueError, match=message):
            rope(q, k, inplace=True)
        assert torch.equal(q, before[0]) and torch.equal(k, before[1])
    with torch.inference_mode():
        torch.testing.assert_close(eager.rope(inferred), rope(inferred, inplace=True))


@pytest.mark.parametrize("how", ["inplace", "out"])
def test_autograd_learns_of_a_write(how: str) -> None:
    x, weight = randn(2), randn(2, requires_grad=True)
    product = (x * weight).sum()
    Rope(DIM)(x, inplace=True) if how == "inplace" else Rope(DIM)(randn(2), out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        product.backward()


def test_bad_input_is_refused() -> None:
    rope: Any = Rope(DIM)
    x = randn(2)
    learned = torch.zeros(SEQ, DIM, requires_grad=True)
    refusals: dict[str, Any] = {
        "head_dim": lambda: rope(x[..., :8]),
        "f64": lambda: rope(x.double()),
        "torch.complex64": lambda: rope(x, x.to(torch.complex64)),
        "q must be a tensor": lambda: rope([1.0]),
        "positions must be a tensor or a list": lambda: rope(x, positions=3),
        "offset must fit": lambda: rope(x, offset=2**64),
        "offset must be an integer": lambda: rope(x, offset=1.5),
        'did you mean "positions"': lambda: rope(x, position=[1]),
        "positions places every token": lambda: rope(x, positions=COUNTED, offset=1),
        "overlap": lambda: rope(x, x, inplace=True),
        "out must have the shape": lambda: rope(x, out=randn(3)),
        "out cannot go with inplace": lambda: rope(x, out=x, inplace=True),
        "inplace must be True or False": lambda: rope(x, inplace="no"),
        "plain data": lambda: rope(x, grid={"shape": COUNTED}),
        "no gradient or tangent": lambda: Rope(DIM, freqs=learned)(x),
        "must not require one": lambda: Rope(DIM, inv_freq=learned[0, :8]),
        "torch.func": lambda: torch.func.vmap(rope)(x[None]),
        "layout must be": lambda: Rope(DIM, layout='"]] hd'),
        'did you mean "base"': lambda: Rope(DIM, bass=1),
        "cos must be a tensor": lambda: Rope(DIM, cos=[1], sin=[0]),
        "too large for Lua": lambda: Rope(2**70),
        "a plan cannot change": lambda: setattr(rope, "base", 1),
    }
    for message, call in refusals.items():
        with pytest.raises(Exception, match=re.escape(message)):
            call()
    torch.testing.assert_close(rope(x), eager.rope(x))


def test_a_bad_boundary_is_raised(device: str) -> None:
    rope = Rope(DIM, layout="thd")
    with pytest.raises(ValueError, match="cu_seqlens"):
        rope(randn(2, device).flatten(0, 1), cu_seqlens=[0, 7, 3])
        rope.sync()


def test_no_tokens_and_other_kinds_of_tensor() -> None:
    rope, x = Rope(DIM), randn(2)
    assert rope(x[:, :0]).shape == (BATCH, 0, 2, DIM)
    assert rope(x.to("meta")).is_meta
    torch.testing.assert_close(rope(torch._neg_view(x)), -eager.rope(x))


def test_copies_and_changes() -> None:
    x, table = randn(2), (COUNTED[:, None] * FREQUENCIES).float().repeat(1, 2)
    for rope in (Rope(DIM, inv_freq=FREQUENCIES), Rope(DIM, freqs=table)):
        for twin in (copy.deepcopy(rope), pickle.loads(pickle.dumps(rope))):
            torch.testing.assert_close(twin(x), eager.rope(x))
        torch.testing.assert_close(rope.replace(amplitude=2)(x), 2 * eager.rope(x))
    assert Rope(DIM, base=5).replace(base=False).base == 10000
    torch.testing.assert_close(Rope(DIM).inv_freq(), FREQUENCIES)
    torch.testing.assert_close(Rope(DIM).tables(SEQ), (table[:, :8].cos(), table[:, :8].sin()))


def test_no_tensor_is_kept() -> None:
    x, table = randn(2), torch.zeros(SEQ, DIM)
    rope = Rope(DIM, freqs=table)
    assert rope.explain(x, rope(x) + 1).ok is False
    alive = [weakref.ref(tensor.untyped_storage()) for tensor in (x, table)]
    del x, table, rope
    gc.collect()
    assert [storage() for storage in alive] == [None, None]


def test_compiled_lua_keeps_no_tensor(tmp_path: Path) -> None:
    (tmp_path / "hot_loop.lua").write_text(
        "return function(x) local function get() return x end for _ = 1, 1000 do get() end end"
    )
    harness.module("ropelab.base.paths").search_first(str(tmp_path))
    hot_loop: Any = harness.module("hot_loop")
    x = randn(2)
    alive = weakref.ref(x.untyped_storage())
    hot_loop(x)
    del x
    assert alive() is None


def test_threads_share_a_plan() -> None:
    rope, xs = Rope(DIM), [randn(1 + i % 5) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda i: rope(xs[i], offset=i), range(len(xs))))
    torch.testing.assert_close(got, [eager.rope(x, COUNTED + i) for i, x in enumerate(xs)])


def test_from_config(tmp_path: Path) -> None:
    config = {"model_type": "glm4", "head_dim": 128, "rope_theta": 500000}
    (tmp_path / "config.json").write_text(json.dumps(config))
    for source in (config, tmp_path, str(tmp_path / "config.json")):
        rope = Rope.from_config(source, layout="bhsd")
        fields = rope.rotary_dim, rope.pairing, rope.base, rope.layout
        assert fields == (64, "interleaved", 500000, "bhsd")
        assert "assumed" in str(rope)
    with pytest.raises(ValueError, match="absent"):
        Rope.from_config(tmp_path / "absent")


def test_waits_for_the_current_stream(gpu: str) -> None:
    rope, source = Rope(DIM), randn(2, gpu)
    rope(source)
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        x = torch.zeros_like(source)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            assert rope.check(source, rope(x.copy_(source), inplace=True)).ok


def test_a_graph_sees_new_values(gpu: str) -> None:
    rope, x, ids = Rope(DIM), randn(2, gpu), COUNTED.cuda()
    rope(x, positions=ids)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = rope(x, positions=ids)
    x.normal_()
    ids += 50
    graph.replay()
    torch.testing.assert_close(y, eager.rope(x, ids))
