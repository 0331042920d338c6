"""The `lockgate` command. It reaches the kernel only through the client library."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator

INTERRUPTED = 130


def main() -> None:
    # At its usual pace the collector would take a third of the time that the libraries take to load.
    gc.set_threshold(100_000)
    try:
        with _loading():
            _start_kernel_ahead()
            from lockgate.cli.app import COMMANDS, dispatch, load

            for name in COMMANDS.keys() & sys.argv[1:2]:
                load(name)
        status = dispatch(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    sys.exit(status)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    """Ctrl-C ends the process at once. Python drops a KeyboardInterrupt that falls in one of an import's callbacks."""
    before = signal.getsignal(signal.SIGINT)
    if before != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _start_kernel_ahead() -> None:
    """Not with a standard stream closed, whose number the kernel's channel would take."""
    wanted = sys.argv[1:2] in (["run"], ["chat"], ["mcp"], ["exec"]) and "--help" not in sys.argv
    if wanted and sys.platform == "linux" and None not in (sys.stdin, sys.stdout, sys.stderr):
        from lockgate import launch

        # If it cannot be started now, the command will say why when it tries.
        with contextlib.suppress(OSError):
            launch.start_ahead()
