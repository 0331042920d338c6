"""Lets the wardens of one session's commands write the same folders at once.

They share a file with no name. Each holds its lock from a check to the change, so nothing moves in between. And each
writes there which paths a change of its own has made guarded, since the others would not otherwise know.
"""

import errno
import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from lockgate.sandbox.programs.autorun import Autorun
from lockgate.sandbox.warden.caller import refusal

SECRET_BYTES = 48
MAX_NEWS = 4 * 1024 * 1024


class Turns:
    def __init__(self, shared: int | None) -> None:
        """With no file, the kernel lets no other program write these folders meanwhile."""
        self._shared = shared

    @contextmanager
    def taken(self) -> Iterator[None]:
        if self._shared is None:
            yield
            return
        fcntl.lockf(self._shared, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._shared, fcntl.LOCK_UN)

    def common_secret(self) -> bytes:
        """The file's first line. It is empty if the programs are not to share a loopback."""
        line = b"" if self._shared is None else os.pread(self._shared, 2 * SECRET_BYTES, 0).partition(b"\n")[0]
        return bytes.fromhex(line.decode()) or os.urandom(SECRET_BYTES)

    def announce(self, paths: Sequence[str], waypoints: Sequence[str]) -> None:
        """Before the change. If the others cannot be told, it is not made."""
        if self._shared is not None:
            line, size = b"\n" + json.dumps([paths, waypoints]).encode(), os.fstat(self._shared).st_size
            if size + len(line) > MAX_NEWS or os.pwrite(self._shared, line, size) < len(line):
                os.ftruncate(self._shared, size)
                raise refusal(errno.ENOSPC)

    def with_news(self, autorun: Autorun, read: int) -> tuple[Autorun, int]:
        """With all that has been announced past that offset, and the offset that it reaches."""
        if self._shared is None or not (news := os.pread(self._shared, os.fstat(self._shared).st_size - read, read)):
            return autorun, read
        for line in news.splitlines()[1:]:
            autorun = extended(autorun, *json.loads(line))
        return autorun, read + len(news)


def extended(autorun: Autorun, paths: Sequence[str], waypoints: Sequence[str]) -> Autorun:
    return replace(
        autorun,
        paths=tuple(dict.fromkeys((*autorun.paths, *paths))),
        waypoints=tuple(dict.fromkeys((*autorun.waypoints, *waypoints))),
    )
