"""One `lockgate serve` at a time has a state folder."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from lockgate.client import LockgateError

ADDRESS_FILE = "address"


def folder_in(state: str) -> Path:
    return Path(state, "serve")


@contextlib.contextmanager
def claimed(folder: Path, address: str) -> Iterator[Path]:
    """The lock is on the folder, and the system releases it if this process dies."""
    folder.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as held:
        held.callback(os.close, lock := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockgateError(f"another `lockgate serve` is already running on {folder.parent}") from None
        file = folder / ADDRESS_FILE
        held.callback(file.unlink, missing_ok=True)
        file.touch(mode=0o600)
        fcntl.flock(held.enter_context(file.open()), fcntl.LOCK_EX)
        file.write_text(f"{address}\n")
        yield folder


def is_serving(folder: Path) -> bool:
    """It tries the lock on the address, since trying the folder's could turn a starting process away."""
    try:
        with (folder / ADDRESS_FILE).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
