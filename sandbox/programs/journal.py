"""The journal of one call: what a program was about to change, written by its warden before each change.

The kernel writes the first line, the call's `Terms`. Each later line is a `Record`, followed by the bytes of its copy.
A journal outlives a crash, so it is versioned, and a record that was cut short is dropped.
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import BinaryIO, Literal, NamedTuple, Self

from lockgate.sandbox.programs.autorun import Autorun

VERSION = 1


@dataclass(frozen=True)
class Terms:
    copies: bool = False
    """Whether each file is copied before it changes."""
    autorun: Autorun = field(default_factory=Autorun)
    present: Sequence[str] = ()
    """The outermost autorun files and folders that exist."""
    history: Sequence[str] = ()
    """The `fingerprint` of each autorun file that git's history held before the session began."""
    read_only: Sequence[str] = ()
    """Writable folders that this one call may not change."""

    def encode(self) -> bytes:
        return json.dumps({"version": VERSION, **asdict(self)}).encode() + b"\n"

    @classmethod
    def decode(cls, line: bytes) -> Self:
        fields = json.loads(line)
        if fields.pop("version") != VERSION:
            raise ValueError("the journal was written by another version of Lockgate")
        return cls(**fields | {"autorun": Autorun(**fields["autorun"])})


class Status(NamedTuple):
    mode: int
    size: int
    modified: int
    changed: int
    inode: int
    target: str | None = None
    """A link's."""

    @classmethod
    def of(cls, status: os.stat_result, target: str | None = None) -> Self:
        return cls(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, target)

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for as long as nobody writes or replaces it. What a folder holds does not count, nor do new names."""
        return (stat.S_IFDIR,) if stat.S_ISDIR(self.mode) else self._replace(changed=0)

    @classmethod
    def at(cls, path: str) -> Self | None:
        try:
            status = os.lstat(path)
            return cls.of(status, os.readlink(path) if stat.S_ISLNK(status.st_mode) else None)
        except (FileNotFoundError, NotADirectoryError):
            return None


Event = Literal["before", "again", "after", "divide", "linked", "set aside", "put back", "not put back"]
"""
before        The path as the program first found it, in this part of the journal.
again         The program is about to change it once more.
after         The path as the program left it. Whatever differs from the last of these is someone else's work.
divide        Someone else has changed a path that the program left. A new part begins, with new `before` records.
linked        A file with other names, before it was written. They change with it.
set aside     What the program tried to put at an autorun path.
put back      An autorun file that the program removed, and that is there again. Or `not put back`.
"""


class Record(NamedTuple):
    event: Event
    path: str
    status: Status | None = None
    copied: int | None = None
    """How many bytes follow, if there is a copy."""

    def encode(self) -> bytes:
        return json.dumps(self).encode() + b"\n"


def blob_ids(content: bytes) -> list[str]:
    """The ids that git could give a file: with either hash, and with its line ends changed or not."""
    forms = (b"blob %d\0%b" % (len(data), data) for data in {content, content.replace(b"\r\n", b"\n")})
    return [digest(form).hexdigest() for form in forms for digest in (hashlib.sha1, hashlib.sha256)]


def fingerprint(name: str, blob: str, *, link: bool, executable: bool) -> str:
    """`name` is an autorun file's role, and `blob` git's id for its content."""
    return f"{blob} {'link' if link else 'executable' if executable else 'plain'} {name}"


def records(file: BinaryIO) -> Iterator[Record]:
    """From after the first line. As each is given, the file stands at its copy."""
    size = os.fstat(file.fileno()).st_size
    while (line := file.readline()).endswith(b"\n"):
        try:
            event, path, status, copied = json.loads(line)
        except ValueError:
            return
        if (end := file.tell() + (copied or 0)) > size:
            return
        yield Record(event, path, status and Status(*status), copied)
        file.seek(end)
