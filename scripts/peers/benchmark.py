#!/usr/bin/env python3
"""Times ropelab beside other RoPE kernels, in one process and under one timer.

Prints a Markdown table as its rows finish. Exits with 1 if ropelab itself was wrong or failed.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any, TextIO

import libropelab
import ropelab_torch
import torch
from cases import CASES, Case, Problem
from contenders import OURS, PEERS
from race import Row, failure, race

SEED = 0
PACKAGES = ("triton", "liger-kernel", "flashinfer-python", "flash-attn", "transformer-engine")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    def add_names(flag: str, known: Collection[str]) -> None:
        def names(text: str) -> list[str]:
            for name in text.split(","):
                if name not in known:
                    raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
            return list(dict.fromkeys(text.split(",")))

        parser.add_argument(flag, type=names, default=list(known), help=f"of {', '.join(known)}")

    parser.add_argument("folder", type=Path, help="where ropelab is installed or built")
    parser.add_argument("--out", type=Path, help="a new results file to write")
    add_names("--rows", [case.name for case in CASES])
    add_names("--peers", PEERS)
    parser.add_argument("--backward", action="store_true", help="time the backward pass")
    parser.add_argument("--samples", type=int, default=15, help="timed replays of each graph")
    parser.add_argument("--seconds", type=float, help="start no row after this long")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --device cpu tries the script on small shapes")
    return options


def environment(device: torch.device, library: libropelab.Library) -> dict[str, Any]:
    """The header of the results file."""
    packages = {"torch": str(torch.__version__)}
    for name in PACKAGES:
        for found in metadata.distributions(name=name):
            packages.setdefault(name, found.version)
    on_gpu = device.type == "cuda"
    return {
        "format": "ropelab-results",
        "version": 1,
        "device": str(device),
        "device_name": torch.cuda.get_device_name(device) if on_gpu else "CPU",
        **({"cuda": torch.version.cuda} if on_gpu else {}),
        "ropelab": library.version,
        "packages": packages,
        "seed": SEED,
        "script": sys.argv[0],
        "arguments": sys.argv[1:],
        "date": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def write(file: TextIO, records: Iterable[Mapping[str, Any]]) -> None:
    file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    file.flush()


def records(sweep: str, cases: Sequence[Case], index: int, rows: Mapping[str, Row]) -> list[Row]:
    """One case's rows, as docs/reference/results-file.md has them."""
    points = [{"shape": str(case), "row": case.name} for case in cases]
    place: Row = {"sweep": sweep, "sweep_number": 1, "point": index + 1, "point_rows": len(rows)}
    place |= {"params": points[index], "warnings": []}
    lines = [place | {"impl": name} | row for name, row in rows.items()]
    if index == 0:
        lines[0]["outline"] = {
            "points": points,
            "defaults": {},
            "axes": ["row", "shape"],
            "sections": [{"points": list(range(1, len(points) + 1))}],
            "baseline": "ropelab",
        }
    return lines


def cells(rows: Mapping[str, Row]) -> list[str]:
    """The times, the best peer, and ropelab's two times over that peer's."""
    times = {name: row["median_us"] for name, row in rows.items() if row["status"] == "ok"}
    best = min((name for name in times if name in PEERS), key=times.__getitem__, default="")
    texts = [
        f"{times[name]:.2f}" if name in times else row["status"].replace("skipped", "")
        for name, row in rows.items()
    ]
    ratios = [
        f"{times[name] / times[best]:.3f}" if best and name in times else ""
        for name in ("ropelab", "overlap")
    ]
    return [*texts, best, *ratios]


def print_line(texts: Iterable[str]) -> None:
    print(f"| {' | '.join(texts)} |", flush=True)


def main() -> int:
    began, options = time.monotonic(), parse_arguments()
    # The contenders find the library there.
    os.environ["ROPELAB_HOME"] = str(options.folder)
    # A row compiles a kernel or two, which is quicker than starting a pool of compilers.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    try:
        library = libropelab.Library(ropelab_torch.find_library())
        file = options.out.open("x") if options.out else open(os.devnull, "w")
    except FileExistsError:
        sys.exit(f"--out: {options.out} exists; remove it, or name a new file")
    except OSError as error:
        sys.exit(str(error))

    on_gpu = options.device == "cuda"
    device = torch.device("cuda:0" if on_gpu else "cpu")
    if on_gpu:
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream(device))
    by_name = {case.name: case if on_gpu else case.shrunk() for case in CASES}
    cases = [by_name[name] for name in options.rows]
    contenders = OURS | {name: PEERS[name] for name in options.peers}
    sweep = f"peers, {'backward' if options.backward else 'forward'}"

    header = environment(device, library)
    write(file, [header])
    versions = ", ".join(f"{name} {version}" for name, version in header["packages"].items())
    print(f"Median microseconds a call: {sweep}. {header['device_name']}, {versions}.\n")
    print_line(["Shape", *contenders, "Best peer", "ropelab / best", "overlap / best"])
    print_line(["---", *["---:"] * len(contenders), "---", "---:", "---:"])

    notes: dict[str, list[str]] = {}
    failed = False
    for index, case in enumerate(cases):
        if options.seconds is not None and time.monotonic() - began > options.seconds:
            notes["Not run, for lack of time"] = options.rows[index:]
            break
        try:
            rows = race(Problem(case, device, options.backward, SEED), contenders, options.samples)
        except Exception as error:
            rows = {name: failure(error) for name in contenders}
        write(file, records(sweep, cases, index, rows))
        print_line([str(case), *cells(rows)])
        for name, row in rows.items():
            if row["status"] != "ok":
                notes.setdefault(f"{name}, {row['status']}: {row['reason']}", []).append(case.name)
            failed |= name in ("ropelab", "overlap") and row["status"] in ("wrong", "error")
    file.close()
    print()
    for note, names in notes.items():
        print(f"- {note} ({'every row' if names == options.rows else ', '.join(names)})")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
