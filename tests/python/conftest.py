import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch

# Triton reads this when a kernel is defined, here and in the scripts that the tests start.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

Command = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture
def gpu() -> str:
    if not torch.cuda.is_available():
        required = os.environ.get("ROPELAB_REQUIRE_CUDA") == "1"
        (pytest.fail if required else pytest.skip)("needs a GPU, and a PyTorch that can use it")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(autouse=True)
def seed() -> None:
    torch.manual_seed(0)


@pytest.fixture
def command(tmp_path: Path) -> Command:
    """Runs `python -m ropelab` in a new folder, which holds `files`."""

    def run(
        *words: str | Path, files: dict[str, str] | None = None, status: int = 0
    ) -> subprocess.CompletedProcess[str]:
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
        line = [sys.executable, "-m", "ropelab", *map(str, words)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
