"""The command line, in a process where `rl.python` works."""

import io
import os
import signal
import sys


def main() -> int:
    # As in src/host/main.c. OpenMP reads it when it is loaded.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ["ROPELAB_INTERPRETER"] = sys.executable
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # Python's lines stay in order with Lua's, and survive its os.exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    from ropelab import _lua, _native

    _native.publish_symbols()
    words = [_native.ffi.new("char[]", os.fsencode(word)) for word in sys.argv]
    return _native.C.rl_host_main(_lua.harness.host, len(words), words)


if __name__ == "__main__":
    sys.exit(main())
