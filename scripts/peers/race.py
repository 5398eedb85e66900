"""Checks several implementations of one problem, and times them in turns under one timer."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from cases import Problem
from contenders import Absent, Binder, Call, Skip

# The copies of the input outgrow any cache.
ROTATION_BYTES, MOST_COPIES = 300_000_000, 256
# A graph goes round its copies until it has read this much, which hides the cost of its launch.
GRAPH_BYTES = 2_000_000_000
CPU_COPIES = 2

Row = dict[str, Any]


class Replay:
    """Calls that run together: as a CUDA graph on the current stream, or in a loop on a CPU."""

    def __init__(self, calls: Sequence[Call], laps: int, device: torch.device) -> None:
        self.calls, self.laps = calls, laps
        # Held, or every call would be given the same memory, and write to the cache.
        self.outputs: list[Sequence[torch.Tensor]] = [()] * len(calls)
        self.graph = torch.cuda.CUDAGraph() if device.type == "cuda" else None
        if self.graph is not None:
            torch.cuda.synchronize()
            # Nothing can be freed during a capture.
            torch.cuda.empty_cache()
            self.graph.capture_begin(capture_error_mode="thread_local")
            # Collecting an old graph or plan would spoil the capture.
            gc.disable()
            try:
                self._issue()
            finally:
                gc.enable()
                self.graph.capture_end()

    def _issue(self) -> None:
        for _ in range(self.laps):
            for index, call in enumerate(self.calls):
                self.outputs[index] = ()
                self.outputs[index] = call()

    def run(self) -> None:
        if self.graph is None:
            self._issue()
        else:
            self.graph.replay()

    def time_us(self) -> float:
        """One sample of the time of a call."""
        count = self.laps * len(self.calls)
        # This run hides the next one's launch, and clears the cache of the last contender.
        self.run()
        if self.graph is None:
            began = time.perf_counter()
            self.run()
            return 1e6 * (time.perf_counter() - began) / count
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        self.run()
        stop.record()
        stop.synchronize()
        return 1e3 * start.elapsed_time(stop) / count


def failure(problem: Exception) -> Row:
    if isinstance(problem, Skip):
        absent = "absent: " if isinstance(problem, Absent) else ""
        return {"status": "skipped", "reason": f"{absent}{problem}"}
    message = " ".join(str(problem).split())[:400]
    return {"status": "error", "reason": f"{type(problem).__name__}: {message}"}


def verify(problem: Problem, call: Call, buffer: torch.Tensor, is_copy: bool) -> Row:
    """Judges a replay's output, so that a launch that escapes the capture is found out."""
    call()  # Compiles, which a capture does not allow.
    replay = Replay([call], 1, problem.device)
    for output in replay.outputs[0]:
        output.detach().fill_(math.nan)
    buffer.copy_(problem.input)
    replay.run()
    if is_copy:
        right, row = torch.equal(replay.outputs[0][0], problem.input), {}
    else:
        right, max_abs = problem.check(replay.outputs[0])
        row = {"max_abs": max_abs}
    if right:
        return row | {"status": "ok"}
    return row | {"status": "wrong", "reason": "the output differs from the reference"}


def race(
    problem: Problem, contenders: Mapping[str, Callable[[Problem], Binder]], samples: int
) -> dict[str, Row]:
    """A row for each contender, whatever becomes of it."""
    size, on_gpu = problem.case.bytes, problem.device.type == "cuda"
    copies = min(math.ceil(ROTATION_BYTES / size), MOST_COPIES) if on_gpu else CPU_COPIES
    laps = math.ceil(min(GRAPH_BYTES / size, MOST_COPIES) / copies) if on_gpu else 1
    buffers = [problem.input.clone() for _ in range(copies)]
    rows: dict[str, Row] = {}
    replays: dict[str, Replay] = {}
    for name, prepare in contenders.items():
        try:
            bind = prepare(problem)
            calls = [bind(buffer) for buffer in buffers]
            rows[name] = verify(problem, calls[0], buffers[0], is_copy=name == "copy")
            if rows[name]["status"] == "ok":
                replays[name] = Replay(calls, laps, problem.device)
        except Exception as error:
            rows[name] = failure(error)
    # A contender that was wrong may have left anything here.
    buffers[0].copy_(problem.input)

    times: dict[str, list[float]] = {name: [] for name in replays}
    for turn in range(samples):
        for name in list(times)[:: -1 if turn % 2 else 1]:
            try:
                times[name].append(replays[name].time_us())
            except Exception as error:
                rows[name] = failure(error)
                del times[name]
    for name, each in times.items():
        median = statistics.median(each)
        rows[name] |= {"mode": "steady" if on_gpu else "warm", "median_us": median}
        rows[name] |= {"samples_us": each, "gbps": 2e-3 * size / median}
        if "copy" in times:
            rows[name]["copy_ratio"] = statistics.median(times["copy"]) / median
    return rows
