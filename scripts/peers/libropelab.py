"""The part of ropelab.h that rotates the caller's memory, through ctypes. Needs no PyTorch."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_bool, c_double, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

CPU = -1
DTYPES = {"float32": 0, "float16": 1, "bfloat16": 2, "float64": 3, "int32": 4, "int64": 5}
PAIRINGS = ("half", "interleaved")
LAYOUTS = ("bshd", "sbhd", "bhsd", "thd")
# To ropelab a null stream means its own, so CUDA's default stream goes by its other name.
LEGACY_DEFAULT_STREAM = 1

_ERROR_ARGUMENT, _ERROR_UNSUPPORTED, _IMPL_UNFUSED = 1, 2, 2


class Tensor(ctypes.Structure):
    """Room for an rl_tensor, which the library fills in."""

    _fields_ = (("opaque", c_int64 * 64),)


class Options(ctypes.Structure):
    """An rl_rope_options."""

    _fields_ = (
        ("head_dim", c_int64),
        ("rotary_dim", c_int64),
        ("rotary_offset", c_int64),
        ("pairing", c_int32),
        ("layout", c_int32),
        ("angles", c_int32),
        ("base", c_double),
        ("amplitude", c_double),
        ("scaling", c_int64 * 19),
        ("seq_len", c_int64),
        ("inv_freq", POINTER(Tensor)),
        ("tables", c_void_p * 4),
        ("sections", c_int64 * 3),
        ("section_order", c_int32),
        ("reserved", c_int64 * 8),
    )


class Call(ctypes.Structure):
    """An rl_rope_call, with its rl_rope_config spelled out."""

    _fields_ = (
        ("x", POINTER(Tensor) * 2),
        ("y", POINTER(Tensor) * 2),
        ("inplace", c_bool),
        ("backward", c_bool),
        ("offset", c_int64),
        ("offsets", POINTER(Tensor)),
        ("positions", POINTER(Tensor)),
        ("cu_seqlens", POINTER(Tensor)),
        ("context_parallel", c_int32 * 2),
        ("impl", c_int32),
        ("geometry", c_int32 * 3),
        ("overlap", c_int32),
        ("threads", c_int32),
        ("reserved_config", c_int32 * 6),
        ("stream", c_void_p),
        ("reserved", c_int64 * 8),
    )


def find(folder: Path, subfolder: str, name: str) -> Path:
    """A file of an installed folder, or of a build folder."""
    for path in (folder / subfolder / name, folder / name):
        if path.is_file():
            return path.resolve()
    raise FileNotFoundError(
        f"{folder} has no {subfolder}/{name}; give the folder that ropelab is installed or built in"
    )


class Library:
    """A loaded libropelab.so."""

    def __init__(self, path: Path) -> None:
        self.c = ctypes.CDLL(str(path))
        self.c.rl_last_error.restype = self.c.rl_version.restype = ctypes.c_char_p
        self.c.rl_rope_destroy.restype = None
        self.version = self.c.rl_version().decode()

    def check(self, status: int) -> None:
        if status != 0:
            kind = ValueError if status == _ERROR_ARGUMENT else RuntimeError
            raise kind(self.c.rl_last_error().decode())

    def wrap(
        self,
        address: int,
        shape: Sequence[int],
        dtype: int,
        device: int,
        strides: Sequence[int] | None = None,
    ) -> Tensor:
        tensor, sizes = Tensor(), c_int64 * len(shape)
        steps = None if strides is None else sizes(*strides)
        self.check(
            self.c.rl_tensor_wrap(
                byref(tensor), c_void_p(address), len(shape), sizes(*shape), steps, dtype, device
            )
        )
        return tensor

    def sync(self) -> None:
        self.check(self.c.rl_sync())


class Rope(Library):
    """A plan. The keywords are fields of rl_rope_options."""

    def __init__(self, path: Path, head_dim: int, **options: Any) -> None:
        super().__init__(path)
        self.plan = c_void_p()
        self.check(self.c.rl_rope_create(byref(self.plan), byref(Options(head_dim, **options))))
        finalizer: Any = weakref.finalize(self, self.c.rl_rope_destroy, self.plan)
        # At exit CUDA may be gone already.
        finalizer.atexit = False
        self._layout_checked = False

    def apply(self, call: Call) -> None:
        if not self._layout_checked:
            self._require_layout(call)
        self.check(self.c.rl_rope_apply(self.plan, byref(call)))

    def bind(self, q: Tensor, k: Tensor) -> Callable[[int | None], None]:
        """Gives a function that rotates q and k in place, on a stream."""
        call = Call(x=(ctypes.pointer(q), ctypes.pointer(k)), inplace=True)

        def rotate(stream: int | None) -> None:
            call.stream = stream
            self.apply(call)

        return rotate

    def _require_layout(self, call: Call) -> None:
        """A misplaced stream would go unnoticed. `unfused` refuses one, which tests the field."""
        self.check(self.c.rl_rope_validate(self.plan, byref(call)))
        probe = Call.from_buffer_copy(call)
        probe.impl, probe.overlap, probe.stream = _IMPL_UNFUSED, 0, LEGACY_DEFAULT_STREAM
        status = self.c.rl_rope_validate(self.plan, byref(probe))
        if status != _ERROR_UNSUPPORTED or b"stream" not in self.c.rl_last_error():
            raise RuntimeError("this module's rl_rope_call does not match the library's")
        self._layout_checked = True
