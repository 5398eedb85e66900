"""The C library and the host, declared by their own headers."""

import ctypes
from pathlib import Path
from typing import Any

import cffi

FOLDER = Path(__file__).resolve().parent
_LIBRARY = FOLDER / "lib/libropelab_host.so"

if not _LIBRARY.is_file():
    raise ImportError(f"{FOLDER} is only the package's source; install it with pip")

ffi: Any = cffi.FFI()
for _header in ("ropelab.h", "library.h"):
    _text = (FOLDER / "include" / _header).read_text()
    ffi.cdef(_text.partition("/* FFI BEGIN */")[2].partition("/* FFI END */")[0])

try:
    ctypes.CDLL("libgomp.so.1")
except OSError:
    ctypes.CDLL(str(FOLDER / "lib/spare/libgomp.so.1"))

C: Any = ffi.dlopen(str(_LIBRARY))
__version__: str = ffi.string(C.rl_version()).decode()


def publish_symbols() -> None:
    """Users' libraries and busted's modules look for ropelab's and Lua's symbols in the process."""
    ctypes.CDLL(str(_LIBRARY), ctypes.RTLD_GLOBAL)


def address_of(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def last_error() -> str:
    return ffi.string(C.rl_last_error()).decode(errors="replace")


def error_for(status: int, message: str) -> Exception:
    return (ValueError if status in (C.RL_OK, C.RL_ERROR_ARGUMENT) else RuntimeError)(message)


def check(status: int) -> None:
    if status:
        raise error_for(status, last_error())
