"""Values on their way to Lua and from it. lua/ropelab/python/values.lua is the other side."""

import itertools
import json
import numbers
import re
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ropelab._native import address_of, ffi

if TYPE_CHECKING:
    from ropelab._lua import Lua

_SPECIAL = re.compile(rb'[^ -~]|["\\]')
_LARGEST_EXACT = 2**53
_MOST_DEPTH = 100


class Table(dict[Any, Any]):
    """A copy of a Lua table. Its keys are also attributes, and None where absent, as in Lua."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(name)


class Opaque:
    """Crosses to Lua as a reference, and comes back as the same `value`, unwrapped."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Slot:
    """An rl_tensor that crosses as it is: Lua borrows the struct, and nothing holds its memory."""

    def __init__(self, view: Any) -> None:
        self.view = view


class _Reference:
    def __init__(self, lua: "Lua", number: int) -> None:
        self._lua, self._number = lua, number

    def __del__(self) -> None:
        self._lua.dropped.append(self._number)

    def __reduce__(self) -> Any:
        raise TypeError("a Lua object cannot be copied or pickled; read the fields that you need")


class Function(_Reference):
    """A Lua function. Keywords become a table of options, after the other arguments."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        results = self._lua.call(self, *arguments, *[options] * bool(options))
        return tuple(results) if len(results) > 1 else results[0] if results else None


class Object(_Reference):
    """A Lua object, such as a verdict or a plan, with its fields and methods."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = self[name]
        if isinstance(value, Function):
            return lambda *arguments, **options: value(self, *arguments, **options)
        return value

    def __getitem__(self, key: Any) -> Any:
        return self._lua.call("index", self, key)[0]

    __iter__ = None  # or Python would read items from 0, for ever

    def __bool__(self) -> bool:
        """A verdict that is not `ok` is false, so that `assert verdict` can fail."""
        return self["ok"] is not False

    def __repr__(self) -> str:
        return self._lua.call("tostring", self)[0]


def quote(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    return '"' + _SPECIAL.sub(lambda found: b"\\%03d" % found[0][0], data).decode() + '"'


def _number(value: Any) -> str:
    if isinstance(value, numbers.Integral):
        if abs(int(value)) > _LARGEST_EXACT:
            raise ValueError(f"{value} is too large for Lua, whose integers end at 2^53")
        return str(int(value))
    value = float(value)
    return {"nan": "0/0", "inf": "1/0", "-inf": "-1/0"}.get(repr(value), repr(value))


class Message:
    """One request and its reply. A tensor that occurs twice in them stays one tensor."""

    _numbers = itertools.count(1)

    def __init__(self, lua: "Lua") -> None:
        self._lua = lua
        self.tensors: list[Any] = []
        self.held: list[Any] = []  # the structs that Lua is about to read

    def encode(self, values: Iterable[Any]) -> str:
        texts = [self._text(value, 0) for value in values]
        return f"{{n={len(texts)},{','.join(texts)}}}"

    def _text(self, value: Any, depth: int) -> str:
        torch = sys.modules.get("torch")
        if value is None or isinstance(value, bool):
            return "nil" if value is None else "true" if value else "false"
        if isinstance(value, str):
            return quote(value)
        if isinstance(value, numbers.Real):
            return _number(value)
        if torch and isinstance(value, torch.Tensor):
            return self._tensor_text(value)
        if torch and isinstance(value, torch.dtype):
            return quote(str(value).removeprefix("torch."))
        if torch and isinstance(value, torch.device):
            return quote(str(value))
        if isinstance(value, Slot):
            return f"slot({address_of(value.view)})"
        if isinstance(value, _Reference) and value._lua is self._lua:
            return f"lent[{value._number}]"
        if depth > _MOST_DEPTH:
            raise ValueError(f"a list or a dict holds itself, or is nested over {_MOST_DEPTH} deep")
        if isinstance(value, list | tuple):
            return "{" + ",".join(self._text(inner, depth + 1) for inner in value) + "}"
        if isinstance(value, Mapping):
            pairs = ([self._text(part, depth + 1) for part in item] for item in value.items())
            return "{" + ",".join(f"[{key}]={inner}" for key, inner in pairs) + "}"
        number = next(self._numbers)
        self._lua.lent[number] = value.value if isinstance(value, Opaque) else value
        return f"{'callable' if callable(value) else 'object'}({number})"

    def _tensor_text(self, tensor: Any) -> str:
        from ropelab import _tensors

        for place, known in enumerate(self.tensors, 1):
            if known is tensor:
                return f"again({place})"
        view = ffi.new("rl_tensor *")
        new_bytes = _tensors.lend(view, tensor, self._lua.loans)
        self.tensors.append(tensor)
        self.held.append(view)
        return f"tensor({address_of(view)},{new_bytes})"

    def decode(self, text: Any) -> Any:
        return json.loads(
            ffi.string(text).decode(errors="surrogateescape"), object_hook=self._tagged
        )

    def _tagged(self, tagged: dict[str, Any]) -> Any:
        ((tag, content),) = tagged.items()
        if tag == "map":
            return Table(zip(content[::2], content[1::2], strict=True))
        if tag == "tensor":
            from ropelab import _tensors

            self.tensors.append(_tensors.adopt(*content))
            return self.tensors[-1]
        if tag == "again":
            return self.tensors[content - 1]
        if tag == "python":
            return self._lua.lent[content]
        return (Function if tag == "function" else Object)(self._lua, content)
