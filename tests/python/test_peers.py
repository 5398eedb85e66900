"""The benchmark against other RoPE kernels."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import ropelab
from conftest import Command

PACKAGE = Path(ropelab.__file__).parent
PEERS = PACKAGE / "share/ropelab/scripts/peers"


def test_the_released_command_times_a_folder(command: Command, device: str, tmp_path: Path) -> None:
    folder = os.environ.get("ROPELAB_BUILD_DIR") or pytest.skip("ROPELAB_BUILD_DIR is not set")
    out = tmp_path / "peers.jsonl"
    words = ["--device", device, "--out", out, "--samples=1", "--rows=one_head,tokens_32"]
    line = [sys.executable, PEERS / "benchmark.py", folder, *words, "--peers=eager,flash_attn"]
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"in place, ids \| [\d.]+ \|.* \| eager \| [\d.]+ \|", done.stdout)
    rows = [json.loads(text) for text in out.read_text().splitlines()[1:]]
    timed = [r["impl"] for r in rows if r["params"]["row"] == "one_head" and r["status"] == "ok"]
    assert timed[:2] == ["ropelab", "eager"]
    assert "tokens_32" in command("report", out).stdout


def test_the_usual_formula_does_each_job_of_the_prologue(command: Command) -> None:
    rows = "--rows=norm_32,all_32,mla_norm,wan,backward"
    words = ["--device", "cpu", rows, "--peers=eager,flashinfer", "--samples=1"]
    table = command(PEERS / "prologue.lua", *words).stdout
    assert len(re.findall(r"bf16: .* \| eager \| [\d.]+ \|", table)) == 5, table
    assert "- flashinfer, skipped: " in table


def test_a_wrong_name_is_wrong_usage(command: Command) -> None:
    assert "'x' is not one of f32" in command(PEERS / "peers.lua", "--rows=x", status=2).stderr


def test_peers_are_right_in_each_kind_of_call_or_found_out(command: Command, device: str) -> None:
    python = f"""
import sys
sys.path.insert(0, {str(PEERS)!r})
import adapters, peer

def spoiled(change):
    def rotate(*arguments):
        return [change(y) for y in adapters.rotate_halves(*arguments)]
    return peer.Peer(lambda setting, _: adapters.eager(setting, _, rotate), needs_gpu=False)

def in_place(setting, _):
    kernel = adapters.eager(setting, _)
    def rotate(xs, ys, backward):
        for y, made in zip(ys, kernel(ys, ys, backward)):
            y.copy_(made)
    return rotate

def add():
    adapters.PEERS["in_place"] = peer.Peer(in_place, needs_gpu=False, only_in_place=True)
    adapters.PEERS["too_large"] = spoiled(lambda y: 1.01 * y)
    adapters.PEERS["raises"] = spoiled(lambda y: y.view(7))
"""
    lua = f"""
local rl = require "ropelab"
rl.python "extra:add"()
local impls = {{ "eager", "triton", "in_place", "too_large", "raises" }}
for _, name in ipairs(impls) do
  assert(loadfile "{PEERS}/register.lua"(name))
end
rl.sweep({{
  defaults = {{ seq = 3, heads = 2, head_dim = 16, rotary = 0.5, direction = "both" }},
  points = {{ {{ batch = 2 }}, {{ kv_heads = 1, inplace = true, positions = "ids", past = 99 }} }},
  case = rl.rope_case {{ impls = impls }},
  budget_us = 1000,
}}):print()
"""
    files = {"extra.py": python, "main.lua": lua}
    done = command("main.lua", "--device", device, "--format", "json", files=files, status=1)
    statuses = [row["status"] for row in json.loads(done.stdout)]
    assert statuses == 2 * ["ok", "ok", "ok", "wrong", "error"], done.stdout
