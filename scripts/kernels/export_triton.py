"""Saves compiled Triton kernels so that ropelab can load them with no Python in the process.

`export` takes any compiled kernel, such as the one that `kernel[grid](...)` returns, and writes
LABEL.cubin and LABEL.lua. triton_kernel.lua reads the two.
"""

import json
import re
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

WARP_SIZE = 32
TYPES = {"fp16": "f16", "fp32": "f32", "fp64": "f64", "i1": "bool", "u1": "bool"}
TENSOR_DTYPES = {"f16", "bf16", "f32", "f64", "i32", "i64"}


def compile_ahead(
    function: Any,
    signature: dict[str, str],
    *,
    constants: dict[str, int],
    multiples_of_16: list[str],
    arch: int,
    warps: int,
) -> Any:
    """Compiles without a GPU. Triton vectorises only what it knows to be aligned."""
    hints = {
        (function.arg_names.index(name),): [["tt.divisibility", 16]] for name in multiples_of_16
    }
    source = ASTSource(
        function, signature | dict.fromkeys(constants, "constexpr"), constants, hints
    )
    return triton.compile(
        source, target=GPUTarget("cuda", arch, WARP_SIZE), options={"num_warps": warps}
    )


def parameter(name: str, triton_type: str) -> str:
    element = triton_type.lstrip("*k")
    element = TYPES.get(element, element)
    if triton_type.startswith("*"):
        return f"{element if element in TENSOR_DTYPES else 'void'}* {name}"
    return f"{element} {name}"


def export(compiled: Any, folder: Path, label: str) -> None:
    metadata = compiled.metadata
    if getattr(metadata, "global_scratch_size", 0) or metadata.num_ctas != 1:
        raise ValueError(f"{label} needs scratch memory or clusters, which are not exported")
    signature = [
        parameter(name, kind)
        for name, kind in compiled.src.signature.items()
        if kind != "constexpr"
    ]
    # Triton appends pointers to scratch memory; how many depends on its version.
    entry = re.search(r"\.entry\s+\w+\s*\((.*?)\)", compiled.asm["ptx"], re.DOTALL)
    if entry is None:
        raise ValueError(f"{label} has no entry point in its PTX")
    scratch = entry[1].count(".param") - len(signature)
    signature += [f"void* scratch{i + 1}" for i in range(scratch)]

    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{label}.cubin").write_bytes(compiled.asm["cubin"])
    (folder / f"{label}.lua").write_text(
        "return {\n"
        f"  name = {json.dumps(metadata.name)},\n"
        f"  signature = {{ {', '.join(map(json.dumps, signature))} }},\n"
        f"  scratch_pointers = {scratch},\n"
        f"  block = {metadata.num_warps * WARP_SIZE},\n"
        f"  shared_bytes = {metadata.shared},\n"
        "}\n"
    )
