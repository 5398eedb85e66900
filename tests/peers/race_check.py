"""Checks that the benchmark finds out a wrong peer, and outlives one that fails.

The argument is cpu or cuda.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts" / "peers"))
cases, contenders, race = map(importlib.import_module, ("cases", "contenders", "race"))


def spoiled(change: Any) -> Any:
    def rotate(*arguments: torch.Tensor) -> list[torch.Tensor]:
        q, k = contenders.rotate_halves(*arguments)
        return [q, change(k)]

    return lambda problem: contenders.eager(problem, rotate)


entries = {
    "unrotated": (lambda problem: contenders.on_tensors(problem, lambda *xs: xs), "wrong"),
    "nan": (spoiled(lambda k: k * torch.nan), "wrong"),
    "tail": (spoiled(lambda k: torch.cat((k[..., :-1], 1.01 * k[..., -1:]), -1)), "wrong"),
    "raises": (spoiled(lambda k: k.view(7)), "error"),
    "absent": (lambda problem: contenders.load("a_peer_that_is_absent"), "skipped"),
    "right": (contenders.eager, "ok"),
}
device = torch.device(sys.argv[1])
if device.type == "cuda":
    torch.cuda.set_stream(torch.cuda.Stream())
case = cases.Case("small", 8, 2, (4, 2), 16, 8, torch.bfloat16)
for backward in (False, True):
    problem = cases.Problem(case, device, backward, 0)
    rows = race.race(problem, {name: entry[0] for name, entry in entries.items()}, 1)
    for name, (_, status) in entries.items():
        assert rows[name]["status"] == status, (name, rows[name])
        assert ("median_us" in rows[name]) == (status == "ok"), (name, rows[name])
