"""A call whose author is watching: nothing that it prints or logs is held back, even if it is then killed."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Iterator

from lockgate.workers.errors import ToolError


@contextlib.contextmanager
def showing_output() -> Iterator[None]:
    """Also prints the traceback of any exception that the tool did not raise on purpose."""
    _flush()
    # The inherited stream cannot be reconfigured: it was opened on a file that could seek.
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    # This does nothing if the plugin has set logging up itself.
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    try:
        yield
    except BaseException as error:
        if not isinstance(error, ToolError):
            with contextlib.suppress(Exception):
                traceback.print_exception(error)
        raise
    finally:
        _flush()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
