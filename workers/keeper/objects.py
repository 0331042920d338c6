"""Whether a git repository holds an object, found without running git and without following a link."""

import bisect
import contextlib
import functools
import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterable

from lockgate.workers.keeper import disk

MAX_PACK_FILES = 10_000

_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SECOND_VERSION = b"\xfftOc\0\0\0\2"
_FANOUT = struct.Struct(">256I")


def has_object(repository: str, object_id: str) -> bool:
    """`repository` is the canonical path of the folder that holds `objects`. Its alternates are not searched."""
    if not _ID.fullmatch(object_id):
        return False
    with contextlib.suppress(OSError):
        os.close(disk.open_file(f"{repository}/objects/{object_id[:2]}/{object_id[2:]}")[0])
        return True
    return any(_is_listed(index, bytes.fromhex(object_id)) for index in pack_indexes(repository))


def pack_indexes(repository: str) -> list[str]:
    """Only those whose pack is there."""
    folder = f"{repository}/objects/pack"
    try:
        names = {name for name, _ in disk.entries(folder, MAX_PACK_FILES)}
    except OSError:
        return []
    return [f"{folder}/{name}" for name in names if name.endswith(".idx") and f"{name[:-4]}.pack" in names]


def lists_object(index: bytes, object_id: str) -> bool:
    """Whether the index of a pack names an object."""
    return bool(_ID.fullmatch(object_id)) and _search(lambda size, at: index[at : at + size], bytes.fromhex(object_id))


def is_damaged(path: str, pieces: Iterable[bytes]) -> bool:
    """Whether a file has the name of a loose object, and not its content."""
    id = "".join(path.split("/")[-2:])
    if not _ID.fullmatch(id):
        return False
    whole, stream = hashlib.new("sha1" if len(id) == 40 else "sha256"), zlib.decompressobj()
    try:
        for piece in pieces:
            while piece and not stream.eof:
                whole.update(stream.decompress(piece, 1 << 20))
                piece = stream.unconsumed_tail
        whole.update(stream.flush())
    except zlib.error:
        return True
    except OSError:
        return False
    return whole.hexdigest() != id


def _is_listed(index: str, wanted: bytes) -> bool:
    try:
        with open(disk.open_file(index)[0], "rb", buffering=0) as file:
            return _search(functools.partial(os.pread, file.fileno()), wanted)
    except OSError:
        return False


def _search(read: Callable[[int, int], bytes], wanted: bytes) -> bool:
    """An index holds 256 running counts by first byte, then the ids in order. In version 1 each follows an offset."""
    second = read(8, 0) == _SECOND_VERSION
    if len(table := read(_FANOUT.size, 8 if second else 0)) < _FANOUT.size:
        return False
    counts = (0, *_FANOUT.unpack(table))
    start, step = (_FANOUT.size + 8, len(wanted)) if second else (_FANOUT.size + 4, len(wanted) + 4)

    def id_at(place: int) -> bytes:
        return read(len(wanted), start + place * step)

    places = range(counts[wanted[0]], counts[wanted[0] + 1])
    found = bisect.bisect_left(places, wanted, key=id_at)
    return found < len(places) and id_at(places[found]) == wanted
