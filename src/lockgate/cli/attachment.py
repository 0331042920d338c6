"""Reads what is piped or attached to a task. It is never the task: the kernel labels it as untrusted."""

import fcntl
import os
import select
import sys
from typing import BinaryIO

from lockgate.capabilities.commands import MAX_DOCUMENT
from lockgate.capabilities.requests import MAX_RESULT
from lockgate.cli.screen import Aside
from lockgate.client import UsageError

SECONDS_OF_SILENCE = 3


def read_attachment(path: str | None) -> str | bytes | None:
    """From `path`, where "-" is standard input; with no path, whatever is being piped in. Bytes are not plain UTF-8."""
    if path is None and not _piped():
        return None
    name = "standard input" if path is None or path == "-" else path
    try:
        if path is None or path == "-":
            return _read(sys.stdin.buffer, name)
        with open(path, "rb") as file:
            return _read(file, name)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def _piped() -> bool:
    """A scheduler or a parent process may leave a pipe open and never write to it."""
    if sys.stdin.isatty() or not _readable():
        return False
    if select.select([sys.stdin], [], [], SECONDS_OF_SILENCE)[0]:
        return True
    advice = "`--attach -` waits for it, and `< /dev/null` skips this wait"
    Aside().entry("note", f"standard input was silent for {SECONDS_OF_SILENCE} s and is not attached; {advice}")
    return False


def _readable() -> bool:
    """nohup leaves standard input open for writing only."""
    return fcntl.fcntl(sys.stdin, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY


def _read(file: BinaryIO, name: str) -> str | bytes | None:
    data = file.read(MAX_DOCUMENT + 1)
    # Every image and document that can be read holds a NUL, but for a plain PDF. So does text in UTF-16.
    binary = b"\0" in data or data.lstrip().startswith(b"%PDF-")
    if len(data) > (limit := MAX_DOCUMENT if binary else MAX_RESULT):
        raise UsageError(f"{name} is over the limit of {limit:,} bytes; use --grant read:FILE instead")
    if binary:
        return data
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not UTF-8 text (at byte {error.start:,})") from None
    return text if text.strip() else None
