"""Handles to files and folders. The kernel does the opening, so no path here reaches the system."""

import io
import itertools
import posixpath
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self, cast, overload

from lockgate.capabilities import replies
from lockgate.capabilities.requests import (
    CHUNK,
    MAX_FILES,
    MAX_FOLDERS,
    MAX_PARTS,
    ListFolder,
    ListFolders,
    OpenFile,
    ReadFiles,
    WriteFile,
)
from lockgate.capabilities.scopes import MAX_PATH, FileScope, FolderScope, beneath
from lockgate.workers.errors import Denied
from lockgate.workers.handles import Handle, Link, Stream
from lockgate.workers.text import as_text


def _open(link: Link, token: str, path: str) -> io.BufferedReader:
    first = link.ask(OpenFile(handle=token, path=path, plain=True), replies.Chunk)
    return io.BufferedReader(Stream(link, first, ahead=True))


class ReadableFile(Handle):
    hint = "The path of a file."
    kind = "readable_file"

    @property
    def path(self) -> str:
        """The absolute path, for display: only the handle can open it."""
        return cast(FileScope, self._lent.scope).path

    def open(self) -> io.BufferedReader:
        """The file as a binary stream, which cannot seek."""
        return _open(self._link, self.token, "")

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self, encoding: str | None = None) -> str:
        with self.open() as file:
            return as_text(file, encoding).read()


class WritableFile(ReadableFile):
    hint = "The path of a file to write."
    kind = "writable_file"

    def write_bytes(self, data: bytes) -> None:
        """Replace the file atomically, creating it and its folders if need be."""
        with self._link.lock:
            self._link.ask(WriteFile(handle=self.token, data=self._link.stage(bytes(data))), replies.Done)

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    @overload
    def narrow(self, *, seconds: float | None = None, uses: int | None = None, size: int | None = None) -> Self: ...

    @overload
    def narrow(
        self,
        *,
        read_only: bool,
        seconds: float | None = None,
        uses: int | None = None,
        size: int | None = None,
    ) -> ReadableFile: ...

    def narrow(
        self,
        *,
        read_only: bool = False,
        seconds: float | None = None,
        uses: int | None = None,
        size: int | None = None,
    ) -> ReadableFile:
        """A handle that cannot write, or has a shorter life, fewer uses or fewer bytes."""
        if read_only:
            return ReadableFile(self._link, self._narrowed(FileScope(path=self.path), seconds, uses, size))
        return super().narrow(seconds=seconds, uses=uses, size=size)


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    """Relative to the handle's folder, as its methods take it."""
    type: Literal["file", "folder", "other"]
    """A link is "other": a folder handle never follows one."""
    size: int


@dataclass(frozen=True)
class Listing:
    """One folder's entries, by name."""

    path: str
    entries: tuple[Entry, ...]
    hidden: int
    """How many entries the kernel passed over as secret-looking, protected or labelled too high."""
    cut: bool
    """Whether the folder has more entries than one listing may hold."""

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Folder(Handle):
    hint = "The path of a folder."
    kind = "folder"

    @property
    def path(self) -> str:
        """The absolute path, for display: only the handle can open it."""
        return cast(FolderScope, self._lent.scope).path

    def list(self, path: str = "") -> Listing:
        path = _plain(path)
        return self._whole(path, self._link.ask(ListFolder(handle=self.token, path=path), replies.Listing))

    def _list_all(self, paths: tuple[str, ...]) -> Iterator[Listing | None]:
        """None stands for one that cannot be listed."""
        try:
            found = self._link.ask(ListFolders(handle=self.token, paths=paths), replies.Listings).folders
        except (OSError, ValueError):
            found = (None,) * len(paths)
        for path, reply in zip(paths, found, strict=True):
            try:
                yield self.list(path) if reply is None else self._whole(path, reply)
            except OSError:
                yield None

    def _whole(self, path: str, first: replies.Listing) -> Listing:
        parts = [first]
        while parts[-1].cut and len(parts) < MAX_PARTS:
            parts.append(self._link.ask(ListFolder(handle=self.token, path=path, part=len(parts)), replies.Listing))
        prefix, found = posixpath.join(path, ""), sorted(entry for part in parts for entry in part.entries)
        entries = tuple(Entry(name, prefix + name, type, size) for name, type, size in found)
        return Listing(path, entries, sum(part.hidden for part in parts), parts[-1].cut)

    def walk(
        self,
        path: str = "",
        *,
        skip: Callable[[Listing], bool] | None = None,
        keep: Callable[[Listing], Iterable[Entry]] | None = None,
    ) -> "Walk":
        """Every entry below `path`, shallowest first, but for those in subfolders that `skip` picks.

        `keep` gives the entries of each listing that are to be yielded, and entered.
        """
        return Walk(self, self.list(path), skip, keep)

    def read_small(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, bytes | None]]:
        """Each entry with its content, fetched hundreds at a time.

        The content is None where `open` is needed, which gives a large file, or raises the reason for a failure.
        """
        for batch in _batches(entries):
            paths = tuple(entry.path for entry in batch if _is_small(entry))
            try:
                found = self._link.ask(ReadFiles(handle=self.token, paths=paths), replies.Contents).files
            except OSError:
                found = ()
            contents = iter(found)
            yield from ((entry, next(contents, None) if _is_small(entry) else None) for entry in batch)

    def open(self, path: str) -> io.BufferedReader:
        """A file in the folder as a binary stream, which cannot seek."""
        return _open(self._link, self.token, _plain(path))

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def read_text(self, path: str, encoding: str | None = None) -> str:
        with self.open(path) as file:
            return as_text(file, encoding).read()

    def narrow(
        self,
        path: str = "",
        *,
        seconds: float | None = None,
        uses: int | None = None,
        size: int | None = None,
    ) -> Self:
        """A handle to the subfolder at `path`, or with a shorter life, fewer uses or fewer bytes."""
        inner = posixpath.normpath(posixpath.join(self.path, path))
        if not beneath(inner, self.path):
            raise Denied(f"{path!r} is outside the folder {self.name!r}.")
        scope = FolderScope(path=inner, level=cast(FolderScope, self._lent.scope).level)
        name = posixpath.join(self.name, path) if path else self.name
        return type(self)(self._link, self._narrowed(scope, seconds, uses, size, name))


class Walk:
    """Yields entries once, and keeps count of what it missed. The further it gets, the more folders it lists ahead."""

    def __init__(
        self,
        folder: Folder,
        top: Listing,
        skip: Callable[[Listing], bool] | None,
        keep: Callable[[Listing], Iterable[Entry]] | None = None,
    ) -> None:
        self.hidden = 0
        self.skipped: list[str] = []
        self.incomplete: list[str] = []
        """Folders that could not be listed, or not in full."""
        self._folder = folder
        self._skip, self._keep = skip, keep
        self._entries = self._descend(top)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def _descend(self, top: Listing) -> Iterator[Entry]:
        waiting: deque[str] = deque()
        yield from self._take(top, waiting)
        reached = 0
        while waiting:
            for listing in self._folder._list_all(tuple(itertools.islice(waiting, min(reached // 4 + 1, MAX_FOLDERS)))):
                path, reached = waiting.popleft(), reached + 1
                if listing is None:
                    self.incomplete.append(path)
                elif self._skip and self._skip(listing):
                    self.skipped.append(path)
                else:
                    yield from self._take(listing, waiting)

    def _take(self, listing: Listing, waiting: deque[str]) -> tuple[Entry, ...]:
        self.hidden += listing.hidden
        if listing.cut:
            self.incomplete.append(listing.path or ".")
        kept = tuple(self._keep(listing)) if self._keep else listing.entries
        waiting.extend(entry.path for entry in kept if entry.type == "folder")
        return kept


def _is_small(entry: Entry) -> bool:
    return entry.type == "file" and entry.size <= CHUNK // 4 and len(entry.path) <= MAX_PATH


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """As many as one request can read."""
    batch, room = list[Entry](), CHUNK
    for entry in entries:
        size = entry.size if _is_small(entry) else 0
        if size > room or len(batch) == MAX_FILES:
            yield batch
            batch, room = [], CHUNK
        batch.append(entry)
        room -= size
    yield batch


def _plain(path: str) -> str:
    """`path` without `.` parts or doubled slashes. Whether it stays inside is for the kernel to say."""
    normal = posixpath.normpath(path)
    return "" if normal == "." else normal
