"""Which paths a program may read, change or never see. Every question here is about a path with no link in it."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from lockgate.sandbox.errors import Unconfinable
from lockgate.sandbox.programs.descriptors import Identity, closed, hold, identity
from lockgate.sandbox.programs.messages import Plan


class Unhidden(Unconfinable):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def ancestors(path: str) -> Iterator[str]:
    """From its folder up to the root."""
    while path not in ("/", ""):
        path = path.rpartition("/")[0] or "/"
        yield path


def within(path: str, roots: frozenset[str]) -> bool:
    return path in roots or not roots.isdisjoint(ancestors(path))


def outermost(paths: Iterable[str]) -> frozenset[str]:
    every = frozenset(paths)
    return frozenset(path for path in every if every.isdisjoint(ancestors(path)))


@dataclass(frozen=True)
class Layout:
    readable: frozenset[str]
    writable: frozenset[str]
    private: frozenset[str]
    """Its own folders. They are writable even inside a hidden folder."""
    scratch: frozenset[str]
    """Shared folders over which it gets an empty one of its own, where there are namespaces."""
    hidden: frozenset[str]
    frozen: frozenset[str]
    """What may not change, whether or not it exists."""
    fixed: frozenset[str]
    """Without case: the folders above a hidden or frozen path. None may be moved, or be a link."""
    split: frozenset[str]
    """The folders above a hidden path. No Landlock rule can cover one."""
    folded: frozenset[str]
    """The hidden paths without case, which some file systems ignore."""
    folded_frozen: frozenset[str]
    pinned: frozenset[Identity]
    """The hidden and the split, by whatever name they are reached."""

    @classmethod
    def of(cls, plan: Plan, system: Sequence[str], private: Iterable[str], scratch: Iterable[str]) -> Self:
        _check_form((*plan.readable, *plan.writable, *plan.hidden, *plan.frozen))
        _check_grants((*plan.readable, *plan.writable))
        named = outermost(plan.hidden)
        writable = outermost(path for path in plan.writable if not within(path, named))
        readable = outermost(path for path in (*plan.readable, *system) if not within(path, named | writable))
        hidden = frozenset(path for path in named if within(path, readable | writable))
        split = frozenset(folder for path in hidden for folder in ancestors(path))
        pinned = _identify(hidden) | {identity(os.stat(folder)) for folder in split}
        frozen = outermost(path for path in plan.frozen if within(path, writable) and not within(path, hidden))
        return cls(
            readable=readable,
            writable=writable,
            private=frozenset(private),
            scratch=frozenset(folder for folder in scratch if _can_cover(folder, readable, writable)),
            hidden=hidden,
            frozen=frozen,
            fixed=frozenset(folder.casefold() for path in hidden | frozen for folder in ancestors(path)),
            split=split,
            folded=frozenset(path.casefold() for path in hidden),
            folded_frozen=frozenset(path.casefold() for path in frozen),
            pinned=pinned,
        )

    def hides(self, path: str) -> bool:
        # /proc adds these words to the name of a file that has been replaced since it was opened.
        return within(path.removesuffix(" (deleted)").casefold(), self.folded) and not within(path, self.private)

    def is_hidden_file(self, descriptor: int) -> bool:
        """By whatever name it goes now."""
        status = os.fstat(descriptor)
        return identity(status) in self.pinned and not stat.S_ISDIR(status.st_mode)

    def may_read(self, path: str) -> bool:
        return (self._is_writable(path) or within(path, self.readable)) and not self.hides(path)

    def may_change(self, path: str) -> bool:
        frozen = within(path.removesuffix(" (deleted)").casefold(), self.folded_frozen)
        return self._is_writable(path) and not self.hides(path) and (not frozen or within(path, self.private))

    def must_stay(self, path: str) -> bool:
        return path.casefold() in self.fixed or path in self.private or self.holds_shared(path)

    def is_shared(self, path: str) -> bool:
        """Whether it lies in a writable grant, which the person can see too."""
        return within(path, self.writable) and not within(path, self.private)

    def is_own(self, path: str) -> bool:
        """Whether it lies in a folder that is the program's alone."""
        return self._is_writable(path) and not self.is_shared(path)

    def holds_shared(self, path: str) -> bool:
        return any(root == path or root.startswith(f"{path}/") for root in self.writable)

    def is_split(self, path: str) -> bool:
        """Whether the path lies in a grant that has something hidden in it."""
        above = (folder for folder in (path, *ancestors(path)) if folder in self.split)
        return any(folder in self.writable or folder in self.readable for folder in above)

    def _is_writable(self, path: str) -> bool:
        return within(path, self.writable) or within(path, self.private) or within(path, self.scratch)


def _can_cover(folder: str, readable: frozenset[str], writable: frozenset[str]) -> bool:
    """Not if the real one is granted, nor over a read-only grant, which the rule for the cover would make writable."""
    holds_readable = any(folder in ancestors(path) for path in readable)
    return os.path.realpath(folder) == folder and not within(folder, readable | writable) and not holds_readable


def _check_form(paths: Iterable[str]) -> None:
    for path in paths:
        if not path.startswith("/") or path.startswith("//") or "\0" in path or os.path.normpath(path) != path:
            raise Unconfinable(f"a program's paths must be absolute and plain: {path!r}")


def _check_grants(paths: Iterable[str]) -> None:
    for path in paths:
        if path in ("/", "/dev", "/dev/shm") or within(path, frozenset({"/proc", "/sys", "/dev/pts"})):
            raise Unconfinable(f"{path} cannot be granted to a program: it would expose other processes or devices")


def _identify(hidden: frozenset[str]) -> frozenset[Identity]:
    statuses = {path: _status(path) for path in sorted(hidden)}
    names = Counter(identity(status) for status in statuses.values())
    for path, status in statuses.items():
        if not stat.S_ISDIR(status.st_mode) and status.st_nlink > names[identity(status)]:
            raise Unhidden(path, "it has a hard link that is not hidden")
    return frozenset(names)


def _status(path: str) -> os.stat_result:
    try:
        with closed(hold(path)) as descriptor:
            return os.fstat(descriptor)
    except OSError as error:
        raise Unhidden(path, "it is reached by a link" if os.path.exists(path) else str(error.strerror)) from error
