"""Checks the PyTorch binding against eager PyTorch, forward and through autograd.

Arguments: the folder that ropelab is installed or built in, and cpu or cuda.
"""

import copy
import importlib
import itertools
import pickle
import sys
import unittest
from pathlib import Path
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts" / "peers"))
binding = importlib.import_module("ropelab_torch")
FOLDER, DEVICE = sys.argv[1:3]
BATCH, SEQ, DIM = 2, 5, 16
FREQUENCIES = 10000 ** (-torch.arange(0, DIM, 2, dtype=torch.float64) / DIM)
COUNTED = torch.arange(SEQ)
TAKES_OVERLAP = DEVICE == "cpu" or torch.cuda.get_device_capability() >= (9, 0)
needs_gpu = unittest.skipUnless(DEVICE == "cuda", "needs a GPU")


def plan(**options: Any) -> Any:
    return binding.Rope(DIM, folder=FOLDER, **options)


def randn(heads: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(BATCH, SEQ, heads, DIM, device=DEVICE, dtype=dtype)


def eager(
    x: torch.Tensor, positions: torch.Tensor = COUNTED, frequencies: torch.Tensor = FREQUENCIES
) -> torch.Tensor:
    angles = (positions.cpu()[..., None, None] * frequencies).to(DEVICE)
    u, v, rest = x.double().tensor_split((len(frequencies), 2 * len(frequencies)), -1)
    c, s = angles.cos(), angles.sin()
    return torch.cat((c * u - s * v, c * v + s * u, rest), -1).to(x.dtype)


class Binding(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(0)

    def agree(self, got: Any, want: Any, leaves: Any) -> None:
        """In values, and in the gradients of the leaves."""
        torch.testing.assert_close(got, want)
        seeds = [torch.randn_like(y) for y in want]
        torch.testing.assert_close(*(torch.autograd.grad(ys, leaves, seeds) for ys in (got, want)))

    def test_q_and_k_with_positions(self) -> None:
        dtypes = (torch.float32, torch.float16, torch.bfloat16)
        for dtype, inplace, overlap in itertools.product(dtypes, (False, True), (False, True)):
            with self.subTest(dtype=dtype, inplace=inplace, overlap=overlap):
                if overlap and not TAKES_OVERLAP:
                    self.skipTest("needs sm_90 or later")
                leaves = [randn(heads, dtype).requires_grad_() for heads in (4, 2)]
                ids = torch.randint(100000, (BATCH, SEQ), device=DEVICE)
                q, k = (x.clone() for x in leaves)
                got = plan()(q, k, positions=ids, inplace=inplace, overlap=overlap)
                self.assertEqual(inplace, got[0] is q and got[1] is k)
                self.agree(got, [eager(x, ids) for x in leaves], leaves)

    def test_options(self) -> None:
        x, few = randn(3).requires_grad_(), FREQUENCIES[::2]
        offsets = torch.tensor([3, 70], device=DEVICE)
        ends = torch.tensor([0, SEQ, 2 * SEQ], device=DEVICE, dtype=torch.int32)
        order = torch.arange(DIM).view(-1, 2).T.flatten()
        pairs = {
            "rotary_dim": (plan(rotary_dim=8)(x), eager(x, COUNTED, few)),
            "rotary_offset": (
                plan(rotary_dim=8, rotary_offset=8)(x),
                eager(x.roll(8, -1), COUNTED, few).roll(8, -1),
            ),
            "pairing": (plan(pairing="interleaved")(x)[..., order], eager(x[..., order])),
            "base": (plan(base=100)(x), eager(x, COUNTED, FREQUENCIES.sqrt())),
            "inv_freq": (plan(inv_freq=FREQUENCIES / 4)(x), eager(x, COUNTED / 4)),
            "amplitude": (plan(amplitude=2)(x), 2 * eager(x)),
            "bhsd": (plan(layout="bhsd")(x.transpose(1, 2)), eager(x).transpose(1, 2)),
            "sbhd": (plan(layout="sbhd")(x.transpose(0, 1)), eager(x).transpose(0, 1)),
            "thd": (plan(layout="thd")(x.flatten(0, 1), cu_seqlens=ends), eager(x).flatten(0, 1)),
            "offset": (plan()(x, offset=9), eager(x, COUNTED + 9)),
            "offsets": (plan()(x, offset=offsets), eager(x, COUNTED + offsets.cpu()[:, None])),
            "backward": (plan()(x, backward=True), eager(x, -COUNTED)),
        }
        for name, (got, want) in pairs.items():
            with self.subTest(name):
                self.agree([got], [want], [x])

    def test_views_of_qkv_in_place(self) -> None:
        leaf = randn(8).requires_grad_()
        qkv = leaf.clone()
        plan()(qkv[:, :, :4], qkv[:, :, 4:6], inplace=True)
        self.agree([qkv], [torch.cat((eager(leaf[:, :, :6]), leaf[:, :, 6:]), 2)], [leaf])

    def test_frozen_k_and_broadcast_gradient(self) -> None:
        q, k = randn(4).requires_grad_(), randn(2)
        got = plan()(q, k)
        self.assertFalse(got[1].requires_grad)
        torch.testing.assert_close(got[1], eager(k))
        self.agree([got[0].sum(1)], [eager(q).sum(1)], [q])

    def test_second_derivative(self) -> None:
        x = randn(2).requires_grad_()
        got, want = (
            torch.autograd.grad(y.sin().sum(), x, create_graph=True) for y in (plan()(x), eager(x))
        )
        self.agree(got, want, [x])

    def test_in_place_is_known_to_autograd(self) -> None:
        x, weight = randn(2), randn(2).requires_grad_()
        product = (x * weight).sum()
        plan()(x, inplace=True)
        self.assertRaisesRegex(RuntimeError, "modified by an inplace", product.backward)

    def test_inference_mode_and_no_tokens(self) -> None:
        with torch.inference_mode():
            x = randn(2)
            torch.testing.assert_close(eager(x), plan()(x, inplace=True))
            self.assertEqual((BATCH, 0, 2, DIM), plan()(x[:, :0]).shape)

    def test_in_a_compiled_function(self) -> None:
        x, rope = randn(2).requires_grad_(), plan()
        model = torch.compile(lambda x: rope(x * 2) + 1, backend="aot_eager")
        self.agree([model(x)], [eager(x * 2) + 1], [x])

    def test_refusals(self) -> None:
        rope, x = plan(), randn(2).requires_grad_()
        before = x.detach().clone()
        refusals = {
            "leaf that requires grad": lambda: rope(x[:1], inplace=True),
            "head_dim": lambda: rope(x[..., :8]),
            "f64": lambda: rope(x.double()),
            "k is torch.uint8": lambda: rope(x, x.byte()),
            "positions must be a tensor": lambda: rope(x, positions=[1]),
            "offset must be an integer": lambda: rope(x, offset=2**64),
            "layout must be one of": lambda: plan(layout="hd"),
            "rotary_dim must be": lambda: plan(rotary_dim=0),
            "amplitude must be": lambda: plan(amplitude=0),
            "cannot be traced": lambda: make_fx(lambda x: rope(x))(before),
            "registered operator": lambda: torch.jit.trace(lambda x: rope(x), before),
            "view from split": lambda: rope((x * 1).split(1)[0], inplace=True),
            "inference tensor": lambda: rope(torch.inference_mode()(randn)(2), inplace=True),
        }
        for message, call in refusals.items():
            with self.subTest(message):
                self.assertRaisesRegex((TypeError, ValueError, RuntimeError), message, call)
        self.assertTrue(torch.equal(x, before))
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(before, before)
            self.assertRaisesRegex(RuntimeError, "carries no tangents", rope, dual)

    def test_copies_rotate_alike(self) -> None:
        rope, x = plan(inv_freq=FREQUENCIES / 3), randn(2)
        for twin in (copy.deepcopy(rope), pickle.loads(pickle.dumps(rope))):
            torch.testing.assert_close(twin(x), eager(x, frequencies=FREQUENCIES / 3))

    def test_bad_boundary(self) -> None:
        rope, ends = plan(layout="thd"), torch.tensor([0, 7, 3], device=DEVICE)
        with self.assertRaisesRegex(ValueError, "cu_seqlens"):
            rope(randn(2).flatten(0, 1), cu_seqlens=ends)
            rope.sync()

    @needs_gpu
    def test_waits_for_the_current_stream(self) -> None:
        rope, source = plan(), randn(2)
        rope(source)
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            x = torch.zeros_like(source)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(20_000_000)
                rope(x.copy_(source), inplace=True)
            torch.cuda.synchronize()
            torch.testing.assert_close(x, eager(source))

    @needs_gpu
    def test_graph_sees_new_values(self) -> None:
        rope, x, ids = plan(), randn(2), COUNTED.cuda()
        rope(x, positions=ids)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = rope(x, positions=ids)
        x.normal_()
        ids += 50
        graph.replay()
        torch.testing.assert_close(y, eager(x, ids))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
