"""Which folders, hosts and services a program gets under a task's grant, and what labels hide in those folders.

Nothing here walks a folder, and nothing that a keeper says adds to it.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from lockgate.capabilities.grants import Grant
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Confined, Resource
from lockgate.capabilities.programs import Extent, Folder, outermost
from lockgate.capabilities.reach import file_label, host_bounds, shown_path, sourced
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.sandbox import disk

_NOTHING: dict[str, Any] = {"env": {}, "credentials": {}, "real_secrets": {}, "memory_mb": 0, "processes": 0}
_REMOTE = Confined(command=(), folders=(), hosts=(), accept=(), undo_mb=0, **_NOTHING)
"""A remote MCP server is no program, and gets nothing."""
_WORKTREE = r"(?im)^\[core\]\n(?:(?![ \t]*\[).*(?<!\\)\n)*?[ \t]*worktree = (.+)"


@dataclass(frozen=True)
class CommandGroup:
    """A session's programs while one is a guest or in the background. Their wardens take turns in a folder."""

    calls: set[str]
    descriptors: list[int]
    """For each warden: the file by which they take turns, then a socket in the network that they share."""


@dataclass(frozen=True)
class GrantedExtent(Extent):
    """An extent, with what the kernel worked it out from."""

    grant: Grant = field(kw_only=True)
    confined: Confined = field(kw_only=True)
    entry: Resource = field(kw_only=True)
    redirected: tuple[str, ...] = field(default=(), kw_only=True)
    """Folders that it does not get. Its paths into them lead to its private home, for a server that must write."""
    home: str | None = field(default=None, kw_only=True)
    """Only a guest has one."""
    group: CommandGroup | None = field(default=None, kw_only=True)
    background: bool = field(default=False, kw_only=True)

    @property
    def seconds(self) -> int:
        return self.entry.seconds or 0

    def lasting(self, seconds: int) -> "GrantedExtent":
        return replace(self, entry=self.entry.model_copy(update={"seconds": seconds}))

    @property
    def confinement(self) -> object:
        return self.confined, self.folders, self.hosts, self.services, self.read_only, self.set_apart

    @property
    def starting_folder(self) -> str | None:
        if self._holds(self.grant.folder):
            return self.grant.folder
        return next((folder.path for folder in self.folders if os.path.isdir(folder.path)), None)

    @property
    def set_apart(self) -> tuple[str, ...]:
        """What no install may bring with it."""
        table = self.grant.table
        raised = [one for one in table.paths if table.levels.above(self._level(one.path), table.default_level)]
        return (*table.guards.private, *(one.path for one in table.paths if one in raised or one.access == "none"))

    @property
    def read_only(self) -> tuple[str, ...]:
        """What lies in a writable folder and may not change, whether or not it exists."""
        guards, roots = self.grant.guards, self.writable
        closed = (one.path for one in self.grant.table.paths if one.access in ("none", "read"))
        inner = [*closed, *guards.code, *guards.private]
        return outermost(path for path in inner if any(beneath(path, root) for root in roots))

    @property
    def network_labels(self) -> list[Label | None]:
        """Of its services, its hosts, and each host of the policy's that one of its patterns covers."""
        table = self.grant.table
        covered = (one.pattern for one in table.hosts if any(host.covers(one.pattern) for host in self.hosts))
        hosts = (host_bounds(table, host, str(host)).label for host in (*self.hosts, *covered))
        return [*(table.resources[name].label for name in self.services), *hosts]

    def contents(self, stored: FileLabels, known: str | None = None) -> tuple[Label, dict[str, str]]:
        """The label of all that can be read, and what must be hidden for that, with words that complete "PATH ...".

        A session's own writing must not vanish from it, so labels left on files are allowed up to `known`.
        """
        grant, levels = self.grant, self.grant.table.levels
        own = {one.path: file_label(grant, one.stands_for, stored.settled(one.stands_for)) for one in self.folders}
        label, hidden = functools.reduce(levels.join, own.values(), Label(level=levels.lowest)), {}
        for path, inner, allowed in self._labelled(own, stored, known or levels.lowest):
            if levels.above(inner.level, allowed):
                hidden[path] = f"is labelled {inner.level}, above the folder that holds it"
            else:
                label = levels.join(label, inner)
        for entry in grant.table.paths:
            if entry.access == "none" and self._holds(entry.path):
                hidden[entry.path] = 'has access = "none" in the policy'
            elif entry.grant_only and self._holds(entry.path) and grant.root_of(entry.path, write=False) is None:
                hidden[entry.path] = "has grant_only = true in the policy"
        for path in filter(self._holds, grant.guards.private):
            hidden[path] = "is Lockgate's own policy, state or secrets, or part of the system"
        return label, hidden

    def _labelled(self, own: dict[str, Label], stored: FileLabels, known: str) -> Iterator[tuple[str, Label, str]]:
        """Paths in the folders that have a label of their own, each with the highest level allowed there."""
        table, levels = self.grant.table, self.grant.table.levels

        def level_at(path: str) -> str:
            return own[max((root for root in own if beneath(path, root)), key=len)].level

        for entry in table.paths:
            if entry.access != "none" and entry.label and self._holds(entry.path):
                yield entry.path, file_label(self.grant, entry.path, None), level_at(entry.path)
        for root in self.readable:
            lowest = min((label.level for path, label in own.items() if beneath(path, root)), key=levels.rank)
            for left, paths in stored.below(root).items():
                # Where none could be hidden, one path stands for all that share its label.
                for path in paths if levels.above(left.label.level, max(lowest, known, key=levels.rank)) else paths[:1]:
                    label = sourced(table, shown_path(path, self.grant.folder), left.label)
                    yield path, label, max(level_at(path), known, key=levels.rank)

    def _holds(self, path: str) -> bool:
        return any(beneath(path, folder.path) for folder in self.folders)

    def _level(self, path: str) -> str:
        return file_label(self.grant, path, None).level


def extent_of(name: str, grant: Grant) -> GrantedExtent:
    """Its folders are neither measured nor labelled: it has the highest level."""
    confined = (entry := grant.table.resources[name]).program or _REMOTE
    folders, hosts = _folders(confined, grant), confined.hosts
    services = tuple(dict.fromkeys(confined.credentials.values()))
    if confined.command is None:
        services = tuple(service for service in services if service in grant.uses)
        for layer in (layer for layer in grant.layers if layer.explicit):
            pairs = ((one, other) for one in hosts for other in layer.hosts)
            hosts = tuple(dict.fromkeys(one for pair in pairs for one in pair if all(it.covers(one) for it in pair)))
    whole, highest = (*folders, *_repositories(folders, grant)), Label(level=grant.table.levels.highest)
    return GrantedExtent(name, whole, hosts, services, highest, grant=grant, confined=confined, entry=entry)


def _folders(confined: Confined, grant: Grant) -> list[Folder]:
    """Those that are named, or of one that the grant does not give whole, the parts that it gives."""
    named = [grant.folder if path == "." else path for path in confined.folders]
    if confined.command is None and grant.guest:
        named.append(grant.folder)
    if confined.command is None and (grant.explicit or grant.added):
        named = [root.path for root in (grant.added or grant).roots] + ([] if grant.explicit else named)
    granted = {root.path for layer in grant.layers if layer.explicit for root in layer.roots}.difference(named)
    found: dict[str, Folder] = {}
    for path in (*named, *sorted(part for part in granted if any(beneath(part, one) for one in named))):
        if os.path.exists(path) and grant.bars_file(path, write=False) is None:
            write = grant.bars_file(path, write=True) is None
            if path in named or not any(beneath(path, one.path) and one.write >= write for one in found.values()):
                found[path] = Folder(path, write, path)
    return list(found.values())


def _repositories(worktrees: list[Folder], grant: Grant) -> Iterator[Folder]:
    """A worktree is no use without its repository, so that comes with it unless the policy says otherwise."""
    for folder in worktrees:
        if (common := _repository_of(folder.path)) is not None and not grant.guards.is_private(common):
            access = grant.table.access_to(common) or "write"
            level, own = (file_label(grant, path, None).level for path in (common, folder.path))
            if access != "none" and not (grant.table.labelling(common) and grant.table.levels.above(level, own)):
                write = folder.write and access == "write" and not grant.guards.is_code(common)
                yield Folder(common, write, folder.stands_for)


def _repository_of(worktree: str) -> str | None:
    """Of a worktree or a submodule. Anyone can write a `.git` file, so the repository must name it in return."""
    if not (pointer := _found(r"\Agitdir: (.+)", f"{worktree}/.git")):
        return None
    common = own = os.path.realpath(os.path.join(worktree, pointer))
    if os.path.basename(os.path.dirname(own)) == "worktrees":
        common, named = os.path.dirname(os.path.dirname(own)), os.path.dirname(_found(r"\A(.+)", f"{own}/gitdir"))
    else:
        named = _found(_WORKTREE, f"{own}/config").strip('"')
    named_in_return = bool(named) and os.path.normpath(os.path.join(own, named)) == worktree
    whole = all(os.path.exists(f"{common}/{name}") for name in ("HEAD", "objects", "refs"))
    return common if named_in_return and whole else None


def _found(pattern: str, path: str) -> str:
    with contextlib.suppress(OSError):
        file = disk.contents(os.path.realpath(path), 64 * 1024) if os.path.isfile(path) else None
        if file is not None and b"\0" not in file[0] and (match := re.search(pattern, os.fsdecode(file[0]))):
            return match[1].strip()
    return ""
