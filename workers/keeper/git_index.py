"""What a git index stages, apart from the file times that any `git status` rewrites."""

import re
import struct
from dataclasses import dataclass

_STATUS = 40
"""Bytes of times, numbers, mode and size that start an entry."""
_EXTENDED, _STAGE, _SUBMODULE = 0x4000, 0x3000, 0o160000
_TREE = re.compile(rb"[^\0]*\0(-?\d+) \d+\n")


@dataclass(frozen=True)
class Index:
    entries: list[tuple[bytes, int, str, int]]
    """Name, mode, object and flags."""
    trees: list[str]
    """The trees that it remembers having been written as."""

    def objects(self) -> set[str]:
        """Without the entries that need none: submodules, and those marked sparse or only to be added."""
        return {id for _, mode, id, flags in self.entries if mode != _SUBMODULE and flags <= _STAGE} | {*self.trees}


def read_index(data: bytes | None) -> Index | None:
    """None if it is not an index. It does not say how long its ids are, so each length is tried."""
    for size in (20, 32) if data and data.startswith(b"DIRC") else ():
        try:
            return _parse(data or b"", size)
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _parse(data: bytes, size: int) -> Index:
    version, count = struct.unpack_from(">II", data, 4)
    entries, name, at = [], b"", 12
    for _ in range(count):
        start, at = at, at + _STATUS + size + 2
        mode, id, flags = struct.unpack_from(f">24xI12x{size}sH", data, start)
        more = 0
        if flags & _EXTENDED:
            (more,), at = struct.unpack_from(">H", data, at), at + 2
        shared = b""
        if version == 4:
            dropped, at = _number(data, at)
            shared = name[: len(name) - dropped]
        end = data.index(b"\0", at)
        name, at = shared + data[at:end], end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        if min(len(name), 0xFFF) != flags & 0xFFF or len(name) > 0x4000:
            raise ValueError("not an entry")
        entries.append((name, mode, id.hex(), flags & _STAGE | more << 16))
    trees: list[str | None] = []
    while at < len(data) - size:
        kind, length = struct.unpack_from(">4sI", data, at)
        at += 8 + length
        trees = _trees(data[at - length : at], size) if kind == b"TREE" else trees
    if at != len(data) - size:
        raise ValueError("not an index")
    return Index(entries, [id for id in trees if id])


def _trees(data: bytes, size: int) -> list[str | None]:
    """The root comes first. One that is out of date has no id."""
    trees: list[str | None] = []
    at = 0
    while found := _TREE.match(data, at):
        at = found.end() + (0 if found[1].startswith(b"-") else size)
        trees.append(data[found.end() : at].hex() or None)
    return trees


def _number(data: bytes, at: int) -> tuple[int, int]:
    value = -1
    for end in range(at, at + 4):
        value = (value + 1) << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("not a length")
