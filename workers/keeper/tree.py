"""A folder as a table of entries. No link is ever followed."""

import contextlib
import errno
import os
import stat
import weakref
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from typing import Literal, NamedTuple

from lockgate.sandbox.disk import raise_if_passing as raise_if_passing
from lockgate.workers.keeper import disk
from lockgate.workers.keeper.link import MAX_DESCRIPTORS
from lockgate.workers.keeper.stamps import outwait

MAX_ENTRIES = 500_000
PIECE = 1024 * 1024

Kind = Literal["file", "folder", "link", "other", "closed"]
"""A closed folder is one that could not be listed."""
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Entry(NamedTuple):
    kind: Kind
    mode: int
    size: int
    modified: int
    changed: int
    """The time of its last change of any kind, which no program can set."""
    inode: int
    content: str | None = None
    """A link's target, or the digests of a file's pieces. None if it was not read."""

    @property
    def stamp(self) -> tuple[object, ...]:
        return self[:6]

    @property
    def is_folder(self) -> bool:
        return self.kind in ("folder", "closed")


Tree = dict[str, Entry]
Chosen = Callable[[str], bool]


class Revised(Tree):
    """A tree that knows where it differs from the one that it was made from."""

    def __init__(self, source: Tree, fresh: Tree, dropped: Collection[str]) -> None:
        super().__init__(source)
        for path in dropped:
            del self[path]
        self.update(fresh)
        self.source = weakref.ref(source) if isinstance(source, Revised) else None
        self.paths = [*fresh, *dropped] if self.source else []


def walk(starts: Iterable[tuple[str, os.stat_result]], skip: Chosen) -> Tree:
    """Each folder comes before what it holds."""
    tree, unlisted = Tree(), list[str]()

    def add(found: Iterable[tuple[str, os.stat_result]]) -> None:
        for path, status in found:
            outwait(status)
            tree[path] = entry = _entry(path, status)
            if entry.kind == "folder":
                unlisted.append(path)
        check_size(len(tree))

    add(starts)
    while unlisted:
        folders, unlisted[-MAX_DESCRIPTORS:] = unlisted[-MAX_DESCRIPTORS:], []
        for folder, inside in zip(folders, disk.entries_of_each(folders, MAX_ENTRIES + 1), strict=True):
            if not isinstance(inside, OSError):
                prefix = folder.rstrip("/") + "/"
                add((path, status) for name, status in inside if not skip(path := prefix + name))
            elif not isinstance(inside, FileNotFoundError):
                raise_if_passing(inside)
                tree[folder] = tree[folder]._replace(kind="closed")
    return tree


def check_size(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise OSError(errno.E2BIG, f"a folder holds more than {MAX_ENTRIES:,} entries, the most that can be watched")


def differing(was: Tree, now: Tree) -> list[str]:
    """The paths that do not have the very same entry in both."""
    if was is now:
        return []
    if isinstance(now, Revised) and now.source and now.source() is was:
        return now.paths
    return [*(path for path, entry in now.items() if was.get(path) is not entry), *was.keys() - now.keys()]


def look(path: str) -> Entry | None:
    try:
        return _entry(path, disk.describe(path))
    except OSError as error:
        raise_if_passing(error)
        return None


def kind_of(mode: int) -> Kind:
    return _KINDS.get(stat.S_IFMT(mode), "other")


def size_of(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries if entry.kind == "file")


def with_content(path: str, entry: Entry, name: Callable[[bytes], str]) -> Entry:
    """`name` gives the digest of each piece. A file that cannot be read stays as it was."""
    try:
        descriptor, _ = disk.open_file(path)
    except OSError as error:
        raise_if_passing(error)
        return entry
    with open(descriptor, "rb", buffering=0) as file:
        return entry._replace(content=" ".join(name(file.read(PIECE)) for _ in range(0, entry.size, PIECE)))


def same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.is_folder or other.is_folder:
        return one.is_folder == other.is_folder and one.mode == other.mode
    if one.content is None or other.content is None:
        return one.stamp == other.stamp
    return (one.kind, one.mode, one.content) == (other.kind, other.mode, other.content)


def ancestors(path: str, root: str) -> Iterator[str]:
    """Innermost first, ending with `root`."""
    while len(path) > len(root):
        yield (path := path.rpartition("/")[0] or "/")


def under(path: str, paths: Container[str], root: str) -> bool:
    return path in paths or any(folder in paths for folder in ancestors(path, root))


def _entry(path: str, status: os.stat_result) -> Entry:
    kind, target = kind_of(status.st_mode), None
    if kind == "link":
        with contextlib.suppress(OSError):
            target = os.readlink(path)
    mode = stat.S_IMODE(status.st_mode)
    return Entry(kind, mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, target)
