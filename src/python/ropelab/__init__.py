"""ropelab for PyTorch: its operators, and its harness for your own functions.

The manual is share/ropelab/docs/guides/pytorch.md, in this folder.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ropelab._harness import assert_matches, bench, conform
    from ropelab._prologue import Prologue
    from ropelab._rope import Rope, apply_rotary_pos_emb

__all__ = ["Prologue", "Rope", "apply_rotary_pos_emb", "assert_matches", "bench", "conform"]

# The command line forks before it touches CUDA or OpenMP, so PyTorch is imported on first use.
_HOMES = {
    "Prologue": "_prologue",
    "Rope": "_rope",
    "apply_rotary_pos_emb": "_rope",
    "assert_matches": "_harness",
    "bench": "_harness",
    "conform": "_harness",
    "__version__": "_native",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ropelab' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"ropelab.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(_HOMES)
