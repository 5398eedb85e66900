"""What Lua asks of Python by name: imports, the end of a graph, and the REPL's line editor."""

import ctypes
import importlib
import importlib.util
import signal
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

# The executable's editor writes another format.
_HISTORY_SUFFIX = ".readline"
_HISTORY_LENGTH = 1000


def find(module: str, member: str, folder: str, sought: Callable[[str], None]) -> Any:
    """The function, and the file that defines it."""
    if module.endswith(".py"):
        path = Path(folder, module).resolve()
        sought(str(path))
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {path}")
        folder, module = str(path.parent), path.stem
    else:
        path = None
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # First, so that --watch knows of a file that fails to import.
    spec = importlib.util.find_spec(module)
    file = spec.origin if spec and spec.has_location else None
    if path and (not file or Path(file).resolve() != path):
        raise ImportError(f"the name {module} belongs to {file or 'a built-in'}; rename {path}")
    if file:
        sought(file)
    found = reduce(getattr, member.split("."), importlib.import_module(module))
    if not callable(found):
        raise TypeError(f"{module}:{member} is of type {type(found).__name__}, not a function")
    return found, file


def release_capture(capture: int, may_wait: bool) -> None:
    streams = sys.modules.get("ropelab._streams")
    if streams:
        streams.release(capture, may_wait)


def _readline() -> Any:
    try:
        return importlib.import_module("readline")
    except ImportError:
        return None


def edit_line(prompt: str, complete: Callable[[str], Any]) -> str | bool | None:
    def completer(typed: str, state: int) -> str | None:
        if state:
            return None
        found = complete(typed)
        inserted, listing = found if isinstance(found, tuple) else (found, None)
        if listing:
            print(f"\n{listing.rstrip()}\n{prompt}{readline.get_line_buffer()}", end="", flush=True)
        return typed + inserted if inserted else None

    readline = _readline()
    if readline:
        readline.set_auto_history(False)
        readline.set_completer_delims("")
        readline.set_completer(completer)
        is_libedit = "libedit" in (readline.__doc__ or "")
        readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    # The host's handler is in C, where Python cannot put it back.
    sigaction, action = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(256)
    sigaction(signal.SIGINT, None, action)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return input(prompt)
    except KeyboardInterrupt:
        return False
    except EOFError:
        return None
    finally:
        sigaction(signal.SIGINT, action, None)


def add_history(line: str) -> bool:
    readline = _readline()
    if readline:
        readline.add_history(line)
    return bool(readline)


def _with_history(action: str, path: str) -> bool:
    readline = _readline()
    if not readline:
        return False
    readline.set_history_length(_HISTORY_LENGTH)
    try:
        getattr(readline, action)(path + _HISTORY_SUFFIX)
    except OSError:
        return False
    return True


def load_history(path: str) -> bool:
    return _with_history("read_history_file", path)


def save_history(path: str) -> bool:
    return _with_history("write_history_file", path)
