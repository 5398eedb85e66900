"""Calls in both directions between Python and the Lua library."""

import contextlib
import os
import sys
import threading
import traceback
from collections import deque
from typing import Any

from ropelab import _services
from ropelab._loans import Loans
from ropelab._native import FOLDER, C, error_for, ffi, last_error
from ropelab._values import Message, Table, quote

_EXECUTABLE = ffi.new("char[]", os.fsencode(FOLDER / "bin/ropelab"))


def _describe(error: BaseException) -> str:
    """The exception on one line, with the innermost place in the user's own code."""
    text = f"{type(error).__name__}: {error}".strip()
    frames = traceback.extract_tb(error.__traceback__)
    frames[:] = [f for f in frames if not f.filename.startswith((f"{FOLDER}/_", "<"))]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"{text} ({own[-1].filename}:{own[-1].lineno})" if own else text


class Lua:
    """One Lua state, which starts at the first call."""

    def __init__(self) -> None:
        self.lent: dict[int, Any] = {}  # what Lua refers to, by number
        self.dropped: deque[int] = deque()  # references that Lua has yet to be told of
        self.loans = Loans()
        self._lock = threading.RLock()
        self._depth = 0  # of calls from Lua that are under way
        self._callers = 0  # likewise from Python
        self._reply: tuple[Any, list[Any]] | None = None
        self._failure: tuple[str, BaseException] | None = None
        self._modules: dict[str, Table] = {}
        self._answerer = ffi.callback("rl_host_answerer", self._answer)
        self.host = C.rl_host_create(self._answerer, _EXECUTABLE)
        if not self.host:
            raise MemoryError

    def module(self, name: str) -> Table:
        if name not in self._modules:
            self._modules[name] = self.call("require", name)[0]
        return self._modules[name]

    def call(self, callee: Any, *arguments: Any) -> list[Any]:
        """Calls a Lua function, or a service of lua/ropelab/python by its name."""
        with self._lock:
            message, earlier = Message(self), self.loans.outstanding()
            self._callers += 1
            try:
                return self._serve(message, callee, arguments)
            finally:
                self._callers -= 1
                if not self._depth:
                    self._failure = self._reply = None
                    if message.held:
                        self._return_loans(earlier)

    def _return_loans(self, earlier: set[Any]) -> None:
        """So that the caller's tensors can be freed. Compiled traces go only if they must."""
        for service in ("collect", "collect_everything"):
            self._serve(Message(self), service, ())
            self.loans.end_unused()
            if self.loans.outstanding() <= earlier:
                return

    def _packet(self, entry: str) -> bytes:
        dropped = [str(self.dropped.popleft()) for _ in range(len(self.dropped))]
        return f"{{{entry},dropped={{{','.join(dropped)}}}}}".encode()

    def _forget(self, numbers: list[int]) -> None:
        for number in numbers:
            del self.lent[number]

    def _serve(self, message: Message, callee: Any, arguments: tuple[Any, ...]) -> list[Any]:
        request = self._packet(f"values={message.encode((callee, *arguments))}")
        # Inside a call from Lua, PyTorch is on ropelab's stream already.
        given = [] if self._depth else [x for x in message.tensors if x.is_cuda]
        for device in {x.device for x in given}:
            sys.modules["torch"].cuda.current_stream(device).synchronize()
        reply = C.rl_host_serve(self.host, request)
        if not reply:
            raise RuntimeError(last_error())
        results, dropped, failure = Message(self).decode(reply)
        self._forget(dropped)
        if given:  # before PyTorch reads the results, or reuses the arguments' memory
            for device in {x.device for x in given}:
                sys.modules["torch"].cuda.synchronize(device)
        if results is not None:
            return results
        text, status = failure
        if self._failure and text.endswith(self._failure[0]):
            raise self._failure[1]
        raise error_for(status, text)

    def _answer(self, request: Any) -> Any:
        message = Message(self)
        self._depth += 1
        try:
            entry = f"values={self._run(message, request)}"
        except BaseException as error:
            # Lua carries on after an error in a sweep's point or a case, but not after this one.
            stops = not isinstance(error, Exception | SystemExit)
            text = "interrupted" if stops else _describe(error)
            # Its frames hold tensors, so it is kept only for a caller who can raise it again.
            self._failure = (text, error) if self._callers else None
            entry = f"error={quote(text)}"
        finally:
            self._depth -= 1
        self._reply = ffi.new("char[]", self._packet(entry)), message.held
        return self._reply[0]

    def _run(self, message: Message, request: Any) -> str:
        (callee, *arguments), dropped, gpu, capture = message.decode(request)
        self._forget(dropped)
        place: Any = contextlib.nullcontext()
        if isinstance(callee, str):
            callee = getattr(_services, callee)
        elif gpu != C.RL_CPU and "torch" in sys.modules:
            from ropelab import _streams

            place = _streams.on_stream(gpu, capture, any(x.is_cuda for x in message.tensors))
        with place:
            result = callee(*arguments)
        self.loans.end_unused_if_many()
        return message.encode(result if isinstance(result, tuple) else (result,))


# Runs the harness, and so the user's functions.
harness = Lua()
# Reads the options of operators. Autograd's threads need it while the other state waits for them.
planner = Lua()
