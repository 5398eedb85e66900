#!/usr/bin/env python3
"""Runs peers.lua on the library of a folder. Its other options are that script's, shown below."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path

import libropelab


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, add_help=False)
    parser.add_argument("folder", type=Path, nargs="?", help="where ropelab is installed or built")
    parser.add_argument("--out", help="a new results file to write")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("-h", "--help", action="store_true")
    passed_on = ("--rows", "--peers", "--samples", "--seconds")
    for flag in passed_on:
        parser.add_argument(flag, help=argparse.SUPPRESS)
    parser.add_argument("--backward", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()

    words = [f"{flag}={value}" for flag in passed_on if (value := vars(options)[flag[2:]])]
    words += ["--backward"] * options.backward
    host = ["--device", options.device, *(["--out", options.out] if options.out else [])]
    if options.help:
        print(parser.format_help(), flush=True)
        host, words = [], ["--help"]
    elif not options.folder:
        parser.error("the following arguments are required: folder")
    else:
        try:
            libropelab.find(options.folder, "lib", "libropelab.so")
        except FileNotFoundError as error:
            sys.exit(str(error))
    if not importlib.util.find_spec("ropelab"):
        sys.exit("the timer is in the package ropelab: pip install ./src/python, or its wheel")

    os.environ["ROPELAB_HOME"] = str(options.folder)
    script = str(Path(__file__).absolute().with_name("peers.lua"))
    command = ["-m", "ropelab", *host, script, "--", "--other-build", *words]
    os.execv(sys.executable, [sys.executable, *command])


if __name__ == "__main__":
    main()
