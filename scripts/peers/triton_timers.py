#!/usr/bin/env python3
"""Times ropelab's fused kernel with ropelab's six modes and with Triton's two timers.

Needs a GPU, PyTorch and Triton. Prints one Markdown table, in microseconds a call.
"""

import argparse
import ctypes
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

TOKENS = (1, 256, 2048, 8192)
HEADS, KV_HEADS, HEAD_DIM = 32, 8, 128
MODES = ("steady", "cold", "warm", "graph", "host", "wall")

# From ropelab.h.
RL_F32, RL_BF16, RL_IMPL_UNFUSED, RL_ERROR_UNSUPPORTED = 0, 2, 2, 2
# To ropelab a null stream means its own, so CUDA's default stream goes by its other name.
LEGACY_DEFAULT_STREAM = 1

ROPELAB_SCRIPT = """
local rl = require "ropelab"
local rope, options = rl.rope {{ head_dim = {head_dim} }}, {{ inplace = true }}
for _, tokens in ipairs {{ {tokens} }} do
  local q = rl.randn({{ 1, tokens, {heads}, {head_dim} }}, {{ dtype = "bf16" }})
  local k = rl.randn({{ 1, tokens, {kv_heads}, {head_dim} }}, {{ dtype = "bf16" }})
  for mode in ("{modes}"):gmatch "%a+" do
    local timing = rl.bench(function(both)
      rope:forward(both, options)
    end, {{ args = {{ {{ q, k }} }}, mode = mode }})
    print(mode, tokens, timing.median_us)
  end
end
"""

Times = dict[str, dict[int, float]]


class Struct(ctypes.Structure):
    """Room for an rl_tensor, or for an rl_rope_options, which starts with head_dim."""

    _fields_ = (("first", ctypes.c_int64), ("rest", ctypes.c_int64 * 255))


class Call(ctypes.Structure):
    """An rl_rope_call, with zeros after it for any fields that a later release adds."""

    _fields_ = (
        ("x", ctypes.POINTER(Struct) * 2),
        ("y", ctypes.POINTER(Struct) * 2),
        ("inplace", ctypes.c_bool),
        ("backward", ctypes.c_bool),
        ("offset", ctypes.c_int64),
        ("position_tensors", ctypes.c_void_p * 3),
        ("context_parallel", ctypes.c_int32 * 2),
        ("impl", ctypes.c_int32),
        ("config", ctypes.c_int32 * 5),
        ("stream", ctypes.c_void_p),
        ("later", ctypes.c_int64 * 32),
    )


class Rope:
    """A plan in libropelab.so, which rotates the caller's memory in place."""

    def __init__(self, library: Path, head_dim: int) -> None:
        self.c = ctypes.CDLL(str(library))
        self.c.rl_last_error.restype = ctypes.c_char_p
        self.plan = ctypes.c_void_p()
        self.check(self.c.rl_rope_create(ctypes.byref(self.plan), ctypes.byref(Struct(head_dim))))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.c.rl_last_error().decode())

    def wrap(self, address: int, shape: Sequence[int], dtype: int, device: int) -> Struct:
        tensor, sizes = Struct(), (ctypes.c_int64 * len(shape))(*shape)
        data = ctypes.c_void_p(address)
        self.check(
            self.c.rl_tensor_wrap(
                ctypes.byref(tensor), data, len(shape), sizes, None, dtype, device
            )
        )
        return tensor

    def bind(self, q: Struct, k: Struct) -> Callable[[int | None], None]:
        """Gives a function that rotates q and k on a stream."""
        call = Call(x=(ctypes.pointer(q), ctypes.pointer(k)), inplace=True)
        self.require_layout(call)

        def rotate(stream: int | None) -> None:
            call.stream = stream
            self.check(self.c.rl_rope_apply(self.plan, ctypes.byref(call)))

        return rotate

    def require_layout(self, call: Call) -> None:
        """A misplaced stream would time nothing. `unfused` refuses one, which tests the field."""
        probe = Call.from_buffer_copy(call)
        probe.impl, probe.stream = RL_IMPL_UNFUSED, LEGACY_DEFAULT_STREAM
        status = self.c.rl_rope_validate(self.plan, ctypes.byref(probe))
        if status != RL_ERROR_UNSUPPORTED or b"stream" not in self.c.rl_last_error():
            raise RuntimeError("this script's rl_rope_call does not match the library's")


def find(folder: Path, subfolder: str, name: str) -> Path:
    """A file of an installed folder, or of a build folder."""
    for path in (folder / subfolder / name, folder / name):
        if path.is_file():
            return path.resolve()
    sys.exit(f"{folder} has no {subfolder}/{name}; give the folder that ropelab is installed in")


def time_with_ropelab(executable: Path, device: str, modes: Sequence[str]) -> Times:
    script = ROPELAB_SCRIPT.format(
        head_dim=HEAD_DIM,
        heads=HEADS,
        kv_heads=KV_HEADS,
        tokens=", ".join(map(str, TOKENS)),
        modes=" ".join(modes),
    )
    command = [str(executable), "--device", device, "-"]
    run = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.returncode)
    times: Times = {}
    for line in run.stdout.splitlines():
        mode, tokens, median_us = line.split()
        times.setdefault(mode, {})[int(tokens)] = float(median_us)
    return times


def time_with_triton(library: Path) -> tuple[Times, str]:
    """Gives the times, and a line that says what they were measured with."""
    import torch
    import triton
    from triton.testing import do_bench, do_bench_cudagraph

    rope = Rope(library, HEAD_DIM)
    times: Times = {"do_bench": {}, "do_bench_cudagraph": {}}
    for tokens in TOKENS:
        q, k = (
            torch.randn(1, tokens, heads, HEAD_DIM, dtype=torch.bfloat16, device="cuda:0")
            for heads in (HEADS, KV_HEADS)
        )
        rotate = rope.bind(*(rope.wrap(x.data_ptr(), x.shape, RL_BF16, 0) for x in (q, k)))

        def call(rotate: Callable[[int], None] = rotate) -> None:
            rotate(torch.cuda.current_stream().cuda_stream or LEGACY_DEFAULT_STREAM)

        for name, timer in (("do_bench", do_bench), ("do_bench_cudagraph", do_bench_cudagraph)):
            times[name][tokens] = 1e3 * timer(call, return_mode="median")
            torch.cuda.synchronize()
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    return times, f"{torch.cuda.get_device_name(0)}, {versions}"


def markdown(times: Times) -> str:
    lines = [["Timer", *(f"{n} token{'s' * (n > 1)}" for n in TOKENS)]]
    lines.append(["---", *["---:"] * len(TOKENS)])
    lines += [[f"`{name}`", *(f"{row[n]:.2f}" for n in TOKENS)] for name, row in times.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where ropelab is installed or built")
    folder = parser.parse_args().folder
    executable, library = find(folder, "bin", "ropelab"), find(folder, "lib", "libropelab.so")
    # First, while this process has no context on the GPU.
    times = time_with_ropelab(executable, "cuda:0", MODES)
    triton_times, setting = time_with_triton(library)
    print(
        f"Median microseconds a call, ({HEADS}+{KV_HEADS})x{HEAD_DIM} bf16 in place. {setting}.\n"
    )
    print(markdown(times | triton_times))


if __name__ == "__main__":
    main()
