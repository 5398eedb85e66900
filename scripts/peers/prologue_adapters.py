"""How other libraries do the jobs of prologue.lua's rows.

An adapter takes a `Job` and the library's module, and gives `kernel(t)`. `t` has a call's tensors
by name, with all tokens on one axis. The kernel writes outputs there, or returns them by name.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from adapters import rotate_halves
from peer import Held, Peer, Setting

Named = dict[str, Any]
Kernel = Callable[[Named], Named]


def by_token(t: Named) -> Named:
    """Merges batch with sequence, and a cache's pages with their rows."""
    whole = ("_weight", "_scale")
    return {name: x if name.endswith(whole) else x.flatten(0, 1) for name, x in t.items()}


class Job(Setting):
    """One kind of problem, as a single sequence."""

    def __init__(self, problem: Any) -> None:
        t, places = problem.tensors, dict(problem.places)
        self.norm, self.backward = problem.prologue.norm, problem.backward
        self.grid = places.get("grid")
        self.pages = t.k_cache.shape[:2] if problem.cache else None
        sequence = SimpleNamespace(
            rope=problem.prologue.rope,
            batch=1,
            seq=t.q.shape[:2].numel(),
            kv_heads=t.k.shape[2],
            dtype=problem.dtype,
            device=problem.device,
            positions=places.get("positions"),
            inplace=False,
        )
        super().__init__(sequence)
        self.offset, self.by_halves = self.plan.rotary_offset, self.plan.pairing == "half"
        self.eps = self.norm.eps if self.norm else 0.0
        self.norm_dim = (self.norm or {}).get("dim", self.head_dim)
        # In 32 bits for FlashInfer, and kept up to date outside the timing.
        self.slots = torch.zeros(self.seq, dtype=torch.int32, device=problem.device)

    def tables(self, dtype: str) -> Any:
        if not self.grid:
            return super().tables(dtype)
        # A row for each token, from interleaved pairs: (1, 0) turns into (cos, sin).
        pairs = torch.tensor([1.0, 0.0], device=self.torch_device)
        pairs = pairs.repeat(1, self.seq, 1, self.head_dim // 2)
        turned = self.plan.reference(pairs, grid=self.grid).to(pairs.device)
        to = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[dtype]
        return [turned[0, :, 0, side::2].to(to).contiguous() for side in (0, 1)]


class ProloguePeer(Peer):
    def supports(self, problem: Any) -> tuple[bool, str]:
        return True, ""  # they meet only prologue.lua's rows

    def prepare(self, problem: Any) -> Callable[..., None]:
        job = Job(problem)
        kernel, held = self.adapter(job, self.load()), Held()

        def run(tensors: Named, ids: torch.Tensor | None) -> None:
            t = by_token(tensors)
            if held.captures(t["q"], lambda: kernel(t)):
                return
            if ids is not None:
                job.gather(ids)
            if job.pages:
                job.slots.copy_(t["slots"])
            for name, output in kernel(t).items():
                t[name].copy_(output)

        return run


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    """As models write it. A weight with a row for each head means one norm over them all."""
    width = weight.shape[-1]
    n = x[..., :width].float().flatten(-weight.ndim)
    n = n * torch.rsqrt(n.pow(2).mean(-1, keepdim=True) + eps)
    y = weight * n.to(x.dtype).unflatten(-1, weight.shape)
    return y if width == x.shape[-1] else torch.cat((y, x[..., width:]), -1)


def rotate_neighbours(cos: torch.Tensor, sin: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    u, v = x.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack((u * cos - v * sin, v * cos + u * sin), -1).flatten(-2)


def quantize(x: torch.Tensor, scale: float, dtype: torch.dtype) -> torch.Tensor:
    most = torch.finfo(dtype).max
    return (x.float() / scale).clamp(-most, most).to(dtype)


def eager(job: Job, _: Any) -> Kernel:
    tables = job.tables(job.dtype)
    cos, sin = (job.rows(t.repeat(1, 2) if job.by_halves else t)[:, None] for t in tables)

    def turn(x: torch.Tensor, weight: torch.Tensor | None) -> torch.Tensor:
        x = x if weight is None else rms_norm(x, weight, job.eps)
        part = x[..., job.offset :]
        y = rotate_halves(cos, sin, part)[0] if job.by_halves else rotate_neighbours(cos, sin, part)
        return torch.cat((x[..., : job.offset], y), -1) if job.offset else y

    def forward(t: Named) -> Named:
        q, k = turn(t["q"], t.get("q_weight")), turn(t["k"], t.get("k_weight"))
        if not job.pages:
            return {"q_out": q, "k_out": k}
        for name, x in (("k", k), ("v", t.get("v"))):
            if x is not None:
                cache, scale = t[f"{name}_cache"], t[f"{name}_cache_scale"]
                cache[t["slots"]] = quantize(x, scale, cache.dtype).view(-1, *cache.shape[1:])
        return {"q_out": quantize(q, t["q_scale"], t["q_out"].dtype)}

    def backward(t: Named) -> Named:
        """Autograd's formulas. A compiler drops all of the forward pass that they do not need."""
        made = {}
        for x in "qk":
            transpose = torch.func.vjp(turn, t[x], t[f"{x}_weight"])[1]
            made[f"d{x}"], made[f"d{x}_weight"] = transpose(t[f"d{x}_out"])
        return made

    return backward if job.backward else forward


def compiled(job: Job, module: Any) -> Kernel:
    torch.compiler.reset()  # past a few shapes, a function is no longer recompiled
    kernel: Kernel = torch.compile(eager(job, module), dynamic=False, fullgraph=True)
    return kernel


def flashinfer(job: Job, module: Any) -> Kernel:
    table = torch.cat(tuple(job.tables("f32")), -1)
    ids = job.rows(torch.arange(len(table), device=table.device))

    def normed(t: Named, name: str, out: torch.Tensor | None = None) -> Any:
        x, weight = t[name][..., : job.norm_dim], t[f"{name}_weight"]
        if weight.ndim == 2 or x.shape[1] == 1:  # one norm for each token
            x, out = x.flatten(1), None if out is None else out.flatten(1)
        return module.norm.rmsnorm(x, weight.flatten(), job.eps, out=out)

    def norm_and_rotate(t: Named) -> Named:
        q, k = (normed(t, x, t[f"{x}_out"]).flatten(1) for x in "qk")
        rotate = module.rope.apply_rope_with_cos_sin_cache_inplace
        rotate(ids, q, k, job.head_dim, table, is_neox=job.by_halves)
        return {}

    if not job.pages:
        return norm_and_rotate

    # The tokens are of one request that owns every page, so a slot is a place in that request.
    (pages, rows), offset = job.pages, job.offset
    lists = range(pages), (0, pages), [0] * job.seq
    paging = *(job.slots.new_tensor(values) for values in lists), job.slots

    def all_steps(t: Named) -> Named:
        q, q_out, k_cache = t["q"], t["q_out"], t["k_cache"].unflatten(0, (pages, rows))
        if "v" in t:
            parts = normed(t, "q"), normed(t, "k"), None, None, t["v"]
            caches = k_cache, t["v_cache"].unflatten(0, (pages, rows))
        else:  # MLA, whose channels that do not rotate go apart
            k = t["k"][:, 0]
            latent = normed(t, "k") if job.norm else k[:, :offset]
            parts = q[..., offset:], k[:, offset:], q[..., :offset], latent, None
            caches = k_cache[..., :offset], k_cache[..., offset:]
        module.rope.rope_quantize_fp8_append_paged_kv_cache(
            *parts,
            table,
            ids,
            caches,
            *paging,
            is_neox=job.by_halves,
            quant_scale_q=1 / t["q_scale"],
            quant_scale_kv=1 / t["k_cache_scale"],
            page_size=rows,
            q_rope_out=q_out[..., offset:],
            q_nope_out=q_out[..., :offset] if offset else None,
        )
        return {}

    return all_steps


PEERS = {
    "eager": ProloguePeer(eager, needs_gpu=False),
    "compile": ProloguePeer(compiled, needs_gpu=False),
    "flashinfer": ProloguePeer(flashinfer, "flashinfer", has_backward=False),
}


def describe(name: str, device: str) -> tuple[dict[str, Any] | None, str | None]:
    return PEERS[name].describe(device)
