"""PyTorch's storages that Lua's tensors are using."""

from typing import Any

from ropelab._native import C, ffi

_FEW, _FEW_BYTES = 16, 64 << 20


class Loans:
    def __init__(self) -> None:
        self._open: dict[tuple[int, int, int], tuple[Any, Any]] = {}
        self._kept = self._new_bytes = 0

    def lend(self, owner: Any, address: int, size: int, device: int) -> tuple[Any, int]:
        """The rl_storage that all views of this memory share, and its bytes if it is new."""
        key = address, size, device
        if key in self._open:
            return self._open[key][0], 0
        storage = C.rl_host_lend(ffi.cast("void *", address), size, device)
        if not storage:
            raise MemoryError
        self._open[key] = storage, owner
        self._new_bytes += size
        return storage, size

    def outstanding(self) -> set[tuple[int, int, int]]:
        return set(self._open)

    def end_unused(self) -> None:
        """Not while a message is being written: Lua has yet to take its references."""
        for key, (storage, _) in list(self._open.items()):
            if C.rl_host_end_loan(storage):
                del self._open[key]
        self._kept, self._new_bytes = len(self._open), 0

    def end_unused_if_many(self) -> None:
        if len(self._open) > 2 * self._kept + _FEW or self._new_bytes > _FEW_BYTES:
            self.end_unused()
