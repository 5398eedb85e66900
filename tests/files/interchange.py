"""The NumPy and safetensors side of interchange_spec.lua. Usage: interchange.py write|check DIR"""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import deserialize
from safetensors.numpy import save_file

NOT_IN_NUMPY = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64, **NOT_IN_NUMPY}
DTYPES = {**FLOATS, "i32": np.int32, "i64": np.int64, "u8": np.uint8, "i8": np.int8, "bool": bool}


def arrays() -> dict[str, np.ndarray]:
    """Each dtype's grid, which the spec also knows, and values that only survive an exact copy."""
    made = {name: np.arange(24).reshape(2, 3, 4).astype(kind) for name, kind in DTYPES.items()}
    for name, kind in FLOATS.items():
        limits = ml_dtypes.finfo(kind)
        edges = [-0.0, np.inf, np.nan, limits.max, limits.smallest_subnormal, 0.1]
        made[f"edges_{name}"] = np.array(edges, kind).reshape(2, 3)
    made["edges_i64"] = np.array([[2**63 - 1, -(2**63)], [2**53 + 1, -1]], np.int64)
    for name in ("f8e4m3", "f8e5m2", "u8", "i8"):
        made[f"codes_{name}"] = np.arange(256, dtype=np.uint8).view(DTYPES[name])
        made[f"values_{name}"] = made[f"codes_{name}"].astype(np.float64)
    made["scalar"] = np.array(2.5, np.float32)
    made["empty"] = np.zeros((0, 3), np.float32)
    made['naïve "name"'] = np.arange(3, dtype=np.float16)
    return made


def npy_files() -> dict[str, tuple[np.ndarray, np.ndarray, int]]:
    """By file name: the array, the form in which it is written, and the format's version."""
    files = {}
    for name, array in arrays().items():
        if array.dtype not in NOT_IN_NUMPY.values():
            swapped = array.astype(array.dtype.newbyteorder(">"))
            files[f"{name}.plain.npy"] = (array, array, 1)
            files[f"{name}.fortran.npy"] = (array, np.array(array, order="F"), 2)
            files[f"{name}.big.npy"] = (array, swapped, 3)
    return files


def write(folder: Path) -> None:
    for name, (_, stored, version) in npy_files().items():
        with open(folder / name, "wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
    save_file(arrays(), folder / "all.safetensors", metadata={"format": "np"})
    plain = {name: stored for name, (_, stored, _) in npy_files().items()}
    turns = np.arange(6).reshape(2, 3) * (1 - 2j)
    plain |= {"c8": turns.astype(">c8"), "c16": np.asfortranarray(turns)}
    (folder / "archives").mkdir()
    np.savez(folder / "archives/stored.npz", **plain)
    np.savez_compressed(folder / "archives/deflated.npz", **plain, zeros=np.zeros(2**22))
    save_file({"c8": turns.astype("c8")}, folder / "archives/complex.safetensors")


def require_same(name: str, got: np.ndarray, want: np.ndarray) -> None:
    if (got.dtype, got.shape, got.tobytes()) != (want.dtype, want.shape, want.tobytes()):
        sys.exit(f"{name}: got {got!r}, expected {want!r}")


def entries(path: Path) -> dict[str, object]:
    """Each tensor's dtype, shape and bytes. safetensors.numpy writes FP8, but cannot read it."""
    return dict(deserialize(path.read_bytes()))


def check(folder: Path) -> None:
    for name, (array, _, _) in npy_files().items():
        require_same(name, np.load(folder / name), array)
    loaded = entries(folder / "all.safetensors")
    for name, entry in entries(folder.parent / "all.safetensors").items():
        if loaded[name] != entry:
            sys.exit(f"{name}: got {loaded[name]!r}, expected {entry!r}")
    require_same("view", np.load(folder / "view.npy"), arrays()["f32"].transpose(2, 1, 0))
    if entries(folder / "none.safetensors"):
        sys.exit("none.safetensors is not empty")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
