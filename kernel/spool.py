"""Bytes that may be too many for the kernel to hold, such as a file that is being written or a mail's attachments.

The first few megabytes stay in memory. The rest go to a file with no name, under a key that is never stored.
"""

import ctypes
import functools
import os
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK
from lockgate.kernel.store.keys import KEY_BYTES, Vault

IN_MEMORY = 2 * CHUNK


class _Overflow:
    """It is closed once no spool has a piece in it."""

    def __init__(self, folder: str) -> None:
        self._file, self._vault = tempfile.TemporaryFile(dir=folder), Vault(os.urandom(KEY_BYTES))  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def keep(self, piece: bytes) -> Callable[[], bytes]:
        start, size = self._file.tell(), self._file.write(self._vault.seal("spool", piece))
        self._file.flush()
        return lambda: self._vault.open("spool", os.pread(self._file.fileno(), size, start))


class Spool:
    def __init__(self, *parts: "bytes | Spool", folder: str | None = None) -> None:
        """Another spool's pieces are shared. With no `folder`, bytes stay in memory."""
        self._folder, self._size = folder, 0
        self._pieces: list[Callable[[], bytes]] = []
        self._overflow: _Overflow | None = None
        for part in parts:
            self.add(part)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        """No piece is empty, or longer than `CHUNK`."""
        return (piece() for piece in self._pieces)

    def __bytes__(self) -> bytes:
        return b"".join(self)

    def add(self, part: "bytes | Spool") -> None:
        self._size += len(part)
        if isinstance(part, Spool):
            self._pieces += part._pieces
        else:
            self._pieces += [self._kept(part[start : start + CHUNK]) for start in range(0, len(part), CHUNK)]

    def split_at_nul(self) -> "tuple[bytes, Spool] | None":
        """What is before the first NUL, and what is after it."""
        before = b""
        for number, piece in enumerate(self, 1):
            more, found, after = piece.partition(b"\0")
            before += more
            if found:
                rest = Spool(after)
                rest._pieces += self._pieces[number:]
                rest._size = self._size - len(before) - 1
                return before, rest
        return None

    def _kept(self, piece: bytes) -> Callable[[], bytes]:
        if self._folder is None or self._size <= IN_MEMORY:
            return lambda: piece
        try:
            self._overflow = self._overflow or _Overflow(self._folder)
            return self._overflow.keep(piece)
        except OSError as error:
            raise Refuse("failed", f"the state folder cannot hold that much data: {error.strerror}") from None


def holds_any(data: bytes | Spool, words: Collection[bytes]) -> bool:
    """However they fall across its pieces."""
    if not isinstance(data, Spool):
        return any(_memmem()(bytes(data), len(data), word, len(word)) for word in words)
    window, overlap = b"", max(map(len, words), default=1)
    return any(holds_any(window := window[-overlap:] + piece, words) for piece in data)


@functools.cache
def _memmem() -> Callable[[bytes, int, bytes, int], int | None]:
    """The C library's search is twice as fast as `in`, and all that the kernel hands on is searched."""
    text = ctypes.c_char_p, ctypes.c_size_t
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *text, *text)(("memmem", ctypes.PyDLL(None)))
