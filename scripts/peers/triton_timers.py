#!/usr/bin/env python3
"""Times ropelab's fused kernel with ropelab's six modes and with Triton's two timers.

Needs a GPU, PyTorch and Triton. Prints one Markdown table, in microseconds a call.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from libropelab import DTYPES, LEGACY_DEFAULT_STREAM, Rope, find

TOKENS = (1, 256, 2048, 8192)
HEADS, KV_HEADS, HEAD_DIM = 32, 8, 128
MODES = ("steady", "cold", "warm", "graph", "host", "wall")

RL_F32, RL_BF16 = DTYPES["float32"], DTYPES["bfloat16"]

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
    try:
        executable, library = find(folder, "bin", "ropelab"), find(folder, "lib", "libropelab.so")
    except FileNotFoundError as error:
        sys.exit(str(error))
    # First, while this process has no context on the GPU.
    times = time_with_ropelab(executable, "cuda:0", MODES)
    triton_times, setting = time_with_triton(library)
    print(
        f"Median microseconds a call, ({HEADS}+{KV_HEADS})x{HEAD_DIM} bf16 in place. {setting}.\n"
    )
    print(markdown(times | triton_times))


if __name__ == "__main__":
    main()
