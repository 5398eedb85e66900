"""`python -m ropelab`, and `rl.python` in it."""

import json
import os
import re
import runpy
from pathlib import Path
from typing import Any

import pytest
import ropelab
from conftest import Command

HERE = Path(__file__).resolve().parent
SHARE = Path(ropelab.__file__).parent / "share/ropelab"


def test_a_triton_function_under_the_whole_harness(command: Command, device: str) -> None:
    if device == "cpu" and "TRITON_INTERPRET" not in os.environ:
        pytest.skip("Triton runs on the GPU here")
    assert "fused" in command(HERE / "race.lua", "--device", device).stdout


def test_the_reference_study_has_python_columns(command: Command, device: str) -> None:
    sizes = "seq=4 batch=2 heads=2 head_dim=8 rotary=0.5 margin=1 dtype=f32 direction=both"
    words = [f"--set={size}" for size in sizes.split()]
    study = SHARE / "scripts/sweeps/reference_study.lua"
    printed = command(study, *words, "--device", device, "--format", "csv").stdout
    for name in (
        ("pytorch", "triton")
        if device == "cuda" or "TRITON_INTERPRET" in os.environ
        else ("pytorch",)
    ):
        assert re.search(f",{name},ok,", printed), printed


def test_any_operator_takes_a_python_function(command: Command, device: str) -> None:
    python = """
def right(t, p, state):
    t.y.copy_(t.a * t.a.sigmoid() * t.b)
def short(t, p, state):
    t.y[:64] = (t.a * t.a.sigmoid() * t.b)[:64]
"""
    lua = """
local rl = require "ropelab"
local op = rl.operator {
  name = "swiglu",
  params = { n = 256 },
  inputs = function(p) return { a = { p.n }, b = { p.n } } end,
  outputs = function(p) return { y = { p.n } } end,
  reference = function(t) return { y = t.a * t.a:sigmoid() * t.b } end,
}
for _, name in ipairs { "right", "short" } do
  op:register(name, { run = rl.python("mine:" .. name) })
  print(name, op:conform(name, { cases = 5 }).ok)
end
print(rl.sweep { case = op:case { impls = { "right" } }, budget_us = 1000 }.rows[1].status)
"""
    printed = command("s.lua", "--device", device, files={"s.lua": lua, "mine.py": python}).stdout
    assert printed == "right\ttrue\nshort\tfalse\nok\n"


def test_a_sweep_outlives_python(command: Command, tmp_path: Path) -> None:
    python = """
import os
def run(n):
    if n == 2:
        os.abort()
    if n == 3:
        raise OSError("no luck")
"""
    lua = """
local rl = require "ropelab"
local run = rl.python "mine:run"
rl.sweep { vary = { n = { 1, 2, 3, 4 } }, budget_us = 100, device = "cpu", case = function(p)
  return { impls = { mine = function() run(p.n) end } }
end }
"""
    command("s.lua", "--out", "o.jsonl", files={"s.lua": lua, "mine.py": python}, status=1)
    rows = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    rows = [row for row in rows if "status" in row]
    assert [row["status"] for row in rows] == ["ok", "crashed", "error", "ok"]
    assert re.search(r"OSError: no luck \(.*mine.py:7\)", rows[2]["reason"])


def test_calls_nest_and_carry_values(command: Command) -> None:
    python = """
def apply(function, options):
    print("python")
    return function(options.n + 1), options.absent, {"list": [1.5, "a"]}, lambda: function(0)
"""
    lua = """
local apply = require("ropelab").python "./mine.py:apply"
coroutine.wrap(function()
  print "lua"
  local sum, absent, data, again = apply(function(n) return 2 * n + 1 end, { n = 2 })
  print(sum, absent, data.list[1], data.list[2], again())
  print(pcall(apply, function() error("inner", 0) end, { n = 1 }))
end)()
"""
    printed = command("s.lua", files={"s.lua": lua, "mine.py": python}).stdout
    assert printed.startswith("lua\npython\n7\tnil\t1.5\ta\t1\npython\nfalse\t")
    assert "inner" in printed


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("rl.python 'math'", "module:function"),
        ("rl.python 'absent_module:f'", "No module named 'absent_module'"),
        ("rl.python 'absent.py:f'", "there is no file"),
        ("rl.python 'math:absent'", "no attribute 'absent'"),
        ("rl.python 'math:pi'", "not a function"),
        ("local t = {} t[1] = t; rl.python 'builtins:len'(t)", "holds itself"),
    ],
)
def test_mistakes_are_named(command: Command, code: str, message: str) -> None:
    assert message in command("-e", code, status=1).stderr


def test_it_can_start_itself(command: Command) -> None:
    files = {"inner.lua": "os.exit(require('ropelab').python 'math:isqrt'(49))"}
    command("-e", "os.exit(os.execute(arg[-1] .. ' inner.lua') / 256)", files=files, status=7)


@pytest.mark.parametrize("page", ["README.md", "docs/guides/pytorch.md"])
def test_the_manual(page: str, command: Command, tmp_path: Path, monkeypatch: Any) -> None:
    text = (SHARE / page).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    (tmp_path / "example.py").write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py")
