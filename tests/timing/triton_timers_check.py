"""Checks, on CPU memory, the parts of triton_timers.py that need no PyTorch.

Arguments: the folder of that script, and the folder that ropelab is installed or built in.
"""

import ctypes
import importlib
import math
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])
sys.dont_write_bytecode = True
timers = importlib.import_module("triton_timers")
folder = Path(sys.argv[2])

# Two tokens of one pair. The second is turned by one radian.
rope = timers.Rope(timers.find(folder, "lib", "libropelab.so"), 2)
q, k = (ctypes.c_float * 4)(1, 0, 1, 0), (ctypes.c_float * 4)(0, 2, 0, 2)
rope.bind(*(rope.wrap(ctypes.addressof(x), (1, 2, 1, 2), timers.RL_F32, -1) for x in (q, k)))(None)
want = (1, 0, math.cos(1), math.sin(1), 0, 2, -2 * math.sin(1), 2 * math.cos(1))
assert all(abs(a - b) < 1e-6 for a, b in zip([*q, *k], want, strict=True)), [*q, *k]

vars(timers)["TOKENS"] = (1, 2)
print(
    timers.markdown(
        timers.time_with_ropelab(timers.find(folder, "bin", "ropelab"), "cpu", ["warm"])
    )
)
