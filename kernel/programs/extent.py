"""What a program may reach under a task's grant: its folders, hosts and services, and their labels.

    extent = extent_of("shell", policy.document.shell, grant)
    reach = extent.reach(kernel.store.file_labels)    # for the gate: destinations, label, or why it is barred

Nothing here walks a folder. The same policy, grant and facts about the disk give the same object, with its answers.
"""

import functools
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from lockgate.capabilities.labels import Label
from lockgate.capabilities.reach import sourced
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern
from lockgate.kernel.calls.reach import (
    Reach,
    declared_label,
    file_label,
    host_reach,
    service_reach,
    shared_with,
    shown_path,
)
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.grants import Grant, entries_over
from lockgate.kernel.store.file_labels import FileLabels
from lockgate.workers.keeper.git import common_folder
from lockgate.workers.policy.programs import WORKING_FOLDER, Confined
from lockgate.workers.policy.servers import Mcp

MAX_KEPT = 64

Answer = TypeVar("Answer")
_KEPT: dict[object, "Extent"] = {}


@dataclass(frozen=True)
class Folder:
    path: str
    write: bool
    stands_for: str
    """The path whose label and grant it takes: its own, or for a repository that of its worktree."""


@dataclass(frozen=True)
class Contents:
    label: Label
    """Of all that can be read in the folders."""
    hidden: dict[str, str]
    """Each path that must stay unreadable for that to hold, with words that complete "PATH ..."."""


@dataclass(frozen=True)
class Extent:
    name: str
    confined: Confined
    grant: Grant
    folders: tuple[Folder, ...]
    hosts: tuple[HostPattern, ...]
    services: tuple[str, ...]
    _known: dict[object, tuple[object, Any]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def lives_on(self) -> bool:
        """It is stopped between calls, and not ended."""
        return isinstance(self.confined, Mcp)

    @functools.cached_property
    def writable(self) -> tuple[str, ...]:
        return outermost([folder.path for folder in self.folders if folder.write])

    @functools.cached_property
    def readable(self) -> tuple[str, ...]:
        return outermost([folder.path for folder in self.folders])

    @functools.cached_property
    def starting_folder(self) -> str | None:
        if self._holds(self.grant.folder):
            return self.grant.folder
        return next((folder.path for folder in self.folders if os.path.isdir(folder.path)), None)

    @functools.cached_property
    def set_apart(self) -> tuple[str, ...]:
        """What no install may bring with it."""
        policy = self.grant.policy
        entries = policy.document.files.values()
        raised = [
            one for one in entries if policy.levels.above(file_label(self.grant, one.path, None).level, policy.usual)
        ]
        return (*self.grant.guards.private, *(one.path for one in entries if one in raised or one.access == "none"))

    @functools.cached_property
    def read_only(self) -> tuple[str, ...]:
        """What lies in a writable folder and may not change, whether or not it exists."""
        entries = [entry.path for entry in self.grant.policy.document.files.values() if entry.access != "write"]
        inner = [*entries, *self.grant.guards.code, *self.grant.guards.private]
        return outermost([path for path in inner if any(beneath(path, root) for root in self.writable)])

    def reach(self, stored: FileLabels) -> Reach:
        """A program that can both read and reach a host is decided as sending there all that it can read."""
        return self._once(Reach, stored, lambda: self._reach(stored))

    def _reach(self, stored: FileLabels) -> Reach:
        if self.name not in self.grant.uses:
            return Reach(barred=f"{self.name} is not granted; allow it with --grant use:{self.name}.")
        join, files = self.grant.policy.levels.join, self.contents(stored).label
        label = functools.reduce(join, (one.label for one in self.network() if one.label), files)
        outward = [one.destination for one in self.network() if one.destination]
        first, *others = (*self._stores(), *outward) or (None,)
        also = tuple(one for one in others if one is not None)
        return Reach(destination=first, label=label, also=also, mixes=True)

    def asking_folders(self) -> tuple[str, ...]:
        """Those in which a write could need the person's answer: the working folder, and any that others read."""
        stores = {one.shared or one.exact for one in self._stores() if one.confirm or one.kind == "person"}
        return tuple(one.path for one in self.folders if one.write and one.stands_for in stores)

    def network(self) -> list[Reach]:
        services = self.grant.policy.document.services
        reaches = [service_reach(name, tuple(services[name].allow), self.grant) for name in self.services]
        return reaches + [self.host(pattern, str(pattern)) for pattern in self.hosts]

    def host(self, host: HostPattern, name: str) -> Reach:
        """The kernel cannot see into a connection, so it is a send, and to a wildcard it could go to anyone."""
        reach = host_reach(host, name, self.grant)
        assert reach.destination is not None and reach.label is not None
        label = reach.label
        for pattern in self.grant.policy.document.hosts:
            if host.covers(pattern) and pattern != host:
                label = self.grant.policy.levels.join(
                    label, host_reach(pattern, str(pattern), self.grant).label or label
                )
        changes = {"effect": "send", "kind": "unknown" if host.host == "*" else "host"}
        return Reach(destination=reach.destination.model_copy(update=changes), label=label)

    def contents(self, stored: FileLabels, known: str | None = None) -> Contents:
        """Whatever is labelled above its folder is hidden.

        A session's own writing must not vanish from it, so labels left on files are allowed up to `known`.
        """
        return self._once(known, stored, lambda: self._contents(stored, known))

    def _once(self, question: object, stored: FileLabels, work: Callable[[], Answer]) -> Answer:
        """For as long as no file's label changes."""
        if self._known.get(question, (None,))[0] != (version := stored.version()):
            self._known[question] = version, work()
        answer: Answer = self._known[question][1]
        return answer

    def _contents(self, stored: FileLabels, known: str | None) -> Contents:
        levels = self.grant.policy.levels
        own = {one.path: file_label(self.grant, one.stands_for, stored.settled(one.stands_for)) for one in self.folders}
        label, hidden = functools.reduce(levels.join, own.values(), Label(level=levels.lowest)), {}
        for path, inner, allowed in self._labelled(own, stored, known or levels.lowest):
            if levels.above(inner.level, allowed):
                hidden[path] = f"is labelled {inner.level}, above the folder that holds it"
            else:
                label = levels.join(label, inner)
        for entry in self.grant.policy.document.files.values():
            if entry.access == "none" and self._holds(entry.path):
                hidden[entry.path] = 'has access = "none" in the policy'
            elif entry.grant_only and self._holds(entry.path) and self.grant.root_of(entry.path, write=False) is None:
                hidden[entry.path] = "has grant_only = true in the policy"
        for path in filter(self._holds, self.grant.guards.private):
            hidden[path] = "is Lockgate's own policy, state or secrets, or part of the system"
        return Contents(label, hidden)

    def _labelled(self, own: dict[str, Label], stored: FileLabels, known: str) -> Iterator[tuple[str, Label, str]]:
        """Paths in the folders that have a label of their own, each with the highest level allowed there."""
        levels = self.grant.policy.levels

        def level_at(path: str) -> str:
            return own[max((root for root in own if beneath(path, root)), key=len)].level

        for entry in self.grant.policy.document.files.values():
            if entry.access != "none" and entry.label and self._holds(entry.path):
                yield entry.path, file_label(self.grant, entry.path, None), level_at(entry.path)
        for root in self.readable:
            lowest = min((label.level for path, label in own.items() if beneath(path, root)), key=levels.rank)
            for left, paths in stored.below(root).items():
                # Where none could be hidden, one path stands for all that share its label.
                for path in paths if levels.above(left.label.level, max(lowest, known, key=levels.rank)) else paths[:1]:
                    label = sourced(self.grant.table, shown_path(path, self.grant.folder), left.label)
                    yield path, label, max(level_at(path), known, key=levels.rank)

    def _holds(self, path: str) -> bool:
        return any(beneath(path, folder.path) for folder in self.folders)

    def _stores(self) -> Iterator[Destination]:
        policy = self.grant.policy
        for path in dict.fromkeys(folder.stands_for for folder in self.folders if folder.write):
            root = self.grant.root_of(path, write=True)
            assert root is not None
            yield Destination(
                kind="store",
                name=root.path,
                effect="write",
                clearance=policy.levels.highest,
                exact=path,
                owned=root.owned,
                confirm=not root.owned,
            )
            inner = [
                one.label for one in policy.document.files.values() if beneath(one.path, path) and one.access == "write"
            ]
            for declared in (declared_label(policy, path), *inner):
                yield from shared_with(declared.readers if declared else (), self.grant, path)


def extent_of(name: str, confined: Confined, grant: Grant) -> Extent:
    """`name` is the program's in `--grant use:NAME`."""
    named, parts = _candidates(confined, grant)
    found = {path: (kind, common_folder(path)) for path in (*named, *parts) if (kind := _kind(path))}
    terms = [(one.folder, one.explicit, one.roots, one.hosts, one.recipients, one.uses) for one in grant.layers]
    # The extent that is kept holds these objects, so nothing else can have their ids.
    key = (name, id(confined), id(grant.policy), id(grant.guards), grant.gateway, *terms, *found.items())
    if key not in _KEPT:
        if len(_KEPT) >= MAX_KEPT:
            del _KEPT[next(iter(_KEPT))]
        folders = _folders(named, [path for path in (*named, *parts) if path in found], grant)
        repositories = _repositories([(one, found[one.path][1]) for one in folders], grant)
        _KEPT[key] = Extent(name, confined, grant, (*folders, *repositories), *_network(confined, grant))
    return _KEPT[key]


def _network(confined: Confined, grant: Grant) -> tuple[tuple[HostPattern, ...], tuple[str, ...]]:
    hosts, services = confined.hosts, list(dict.fromkeys(confined.credentials.values()))
    if confined.follows_grants:
        services = [service for service in services if service in grant.uses]
        for layer in grant.layers:
            hosts = _shared_hosts(hosts, layer.hosts) if layer.explicit else hosts
    return tuple(hosts), tuple(services)


def outermost(paths: list[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not beneath(path, kept[-1]):
            kept.append(path)
    return tuple(kept)


def _shared_hosts(listed: list[HostPattern], granted: tuple[HostPattern, ...]) -> list[HostPattern]:
    both = (
        inner
        for one in listed
        for other in granted
        for inner in (one, other)
        if one.covers(inner) and other.covers(inner)
    )
    return list(dict.fromkeys(both))


def _candidates(confined: Confined, grant: Grant) -> tuple[list[str], list[str]]:
    """The folders that are named, and the parts of them that the grant names."""
    files = grant.policy.document.files
    named = [grant.folder if name == WORKING_FOLDER else files[name].path for name in confined.folders]
    if confined.follows_grants and grant.explicit:
        named = [root.path for root in grant.roots]
    parts = {root.path for layer in grant.layers if layer.explicit for root in layer.roots}.difference(named)
    return named, sorted(part for part in parts if any(beneath(part, one) for one in named))


def _kind(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None


def _folders(named: list[str], present: list[str], grant: Grant) -> list[Folder]:
    """Those that are named, or of one that the grant does not give whole, the parts that it gives."""
    found: dict[str, Folder] = {}
    for path in present:
        if grant.bars_file(path, write=False) is None:
            write = grant.bars_file(path, write=True) is None
            covered = any(beneath(path, one.path) and one.write >= write for one in found.values())
            if path in named or not covered:
                found[path] = Folder(path, write, path)
    return list(found.values())


def _repositories(worktrees: list[tuple[Folder, str | None]], grant: Grant) -> Iterator[Folder]:
    """A worktree is no use without its repository, so that comes with it unless the policy says otherwise."""
    levels = grant.policy.levels
    for folder, common in worktrees:
        if common is None or grant.guards.is_private(common):
            continue
        access = next((entry.access for entry in entries_over(grant.policy, common)), "write")
        declared = declared_label(grant.policy, common) is not None
        level, own = (file_label(grant, path, None).level for path in (common, folder.path))
        if access != "none" and not (declared and levels.above(level, own)):
            write = folder.write and access == "write" and not grant.guards.is_code(common)
            yield replace(folder, path=common, write=write)
