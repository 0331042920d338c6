"""What one task may reach: its grants, within the policy, or with none the policy's own defaults."""

import functools
import os.path
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from lockgate.capabilities.guards import Guards, matches_name
from lockgate.capabilities.policy import Table
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern, Url

KINDS = ("read", "write", "web", "send", "use")
DEFAULTS = "defaults"


@dataclass(frozen=True)
class Root:
    path: str
    write: bool
    owned: bool
    """False for the working folder, where a write asks."""


@dataclass(frozen=True)
class Grant:
    table: Table
    folder: str
    explicit: bool
    """The person named these for the task, which vouches for them."""
    roots: tuple[Root, ...]
    hosts: tuple[HostPattern, ...]
    recipients: tuple[str, ...]
    uses: tuple[str, ...]
    narrowed: tuple["Grant", ...] = ()
    """The grants of each delegation so far. They only take away: none owns, vouches or reveals."""
    gateway: bool = False
    """The task is an MCP client's."""
    added: "Grant | None" = None
    guest: bool = False

    @property
    def guards(self) -> Guards:
        return self.table.guards

    @property
    def layers(self) -> tuple["Grant", ...]:
        return (self, *self.narrowed)

    def bars_recipient(self, address: str) -> str | None:
        """Once a task names anyone with send:, it can write to those people and the owner alone."""
        unnamed = any(layer.recipients and address not in layer.recipients for layer in self.layers)
        if unnamed and address not in self.table.own_addresses:
            return f"{address} is outside this task's grant; allow it with --grant send:{address}"
        return None

    def root_of(self, path: str, *, write: bool) -> Root | None:
        """The granted root that holds `path`: an owned one if any, and of those the deepest."""
        roots = [root for root in self.roots if beneath(path, root.path) and (root.write or not write)]
        roots = [root for root in roots if not any(beneath(path, inner) for inner in self.kept_back(root.path))]
        return max(roots, key=lambda root: (root.owned, len(root.path)), default=None)

    def kept_back(self, folder: str) -> list[str]:
        """What lies inside a folder and does not come with it, because only a --grant gives that."""
        entries = () if self.explicit else self.table.paths
        return [one.path for one in entries if one.grant_only and one.path != folder and beneath(one.path, folder)]

    def bars_file(self, path: str, *, write: bool) -> str | None:
        """Why canonical `path` may not be used, if it may not. It completes "PATH ..."."""
        verb, access = ("write", ' with access = "write"') if write else ("read", "")
        if self.guards.is_private(path):
            return "is Lockgate's own policy, state or secrets, or part of the system, which no grant gives"
        if write and self.guards.is_code(path):
            return "is code or data that Lockgate relies on, which no grant lets a task write"
        if self.table.path is not None and not self._policy_allows(path, write=write):
            return f"is outside what the policy lets a task {verb}; add it under [files]{access}"
        if any(layer.root_of(path, write=write) is None for layer in self.layers):
            return f"is outside what this task may {verb}; allow it with --grant {verb}:PATH"
        if self.guards.looks_secret(path) and not self.reveals(path, write=write):
            return f"looks like a secret; to use it, name it in --grant {verb}:PATH, or under `reveal` in [files]"
        if write and self.guards.runs_later(path) and not self.names(path, write=True):
            return "would be executed later, outside the sandbox; to change it, name it in --grant write:PATH"
        return None

    def deciding_path(self, also: Iterable[str] = ()) -> Callable[[str], str]:
        """Groups canonical paths, so that one decision can serve many files.

        Two that give the same answer are barred from reading alike, have the same label in the policy, and lie
        beneath the same paths of `also`. It is the nearest path, at or above them, that any rule singles out.
        """
        roots = [one.path for one in self.table.paths] + [root.path for layer in self.layers for root in layer.roots]
        named = {path.lower() for path in ("", self.folder, *roots, *self.guards.private, *also)}
        secret = self.guards.secret_looking

        @functools.cache
        def around(folder: str) -> str | None:
            if secret.search(folder):
                return None  # What is revealed in it goes by each name.
            while folder.lower() not in named:
                folder = folder.rpartition("/")[0]
            return f"{folder}/"

        def deciding(path: str) -> str:
            cut = path.rfind("/")
            return path if path.lower() in named or secret.match(path, cut) else around(path[:cut]) or path

        return deciding

    def reveals(self, path: str, *, write: bool) -> bool:
        entries = self.table.entries_over(path)
        return self.names(path, write=write) or any(matches_name(path, entry.reveal) for entry in entries)

    def names(self, path: str, *, write: bool) -> bool:
        """Whether a grant names this very file."""
        named = any(root.path == path and root.owned and (root.write or not write) for root in self.roots)
        return named and not os.path.isdir(path)

    def bars_host(self, url: Url) -> str | None:
        if self.table.path is not None and not any(one.matches(url.host, url.port) for one in self.table.web):
            return f"{url.authority} is not among the policy's [web] hosts"
        if not all(any(one.matches(url.host, url.port) for one in layer.hosts) for layer in self.layers):
            return f"{url.authority} is outside this task's grant; allow it with --grant web:{url.authority}"
        return None

    def names_host(self, url: Url) -> bool:
        """Whether the host was named exactly, by the task and by the policy, and so need not be public."""
        lists = [self.hosts] if self.table.path is None else [self.hosts, self.table.web]
        return all(any(one.exact and one.matches(url.host, url.port) for one in hosts) for hosts in lists)

    def _policy_allows(self, path: str, *, write: bool) -> bool:
        if access := self.table.access_to(path):
            return access in (("write",) if write else ("read", "write"))
        return beneath(path, self.folder) and self.table.working_folder in (("ask",) if write else ("read", "ask"))


def grant_of(
    table: Table, folder: str, grants: Sequence[str] | None, narrowed: Sequence[Sequence[str]] = (), guest: bool = False
) -> Grant:
    """`grants` are in their stored form. None stands for the policy's defaults, and so does `DEFAULTS` before more."""
    outer, *inner = (_layer(table, folder, layer) for layer in (grants, *narrowed))
    uses = tuple(name for name in dict.fromkeys(outer.uses) if all(name in layer.uses for layer in inner))
    if guest:  # by starting one, the person has asked for a program to work in this folder
        roots = tuple(replace(root, owned=True) for root in outer.roots)
        return replace(outer, uses=(*uses, *{"shell"}.difference(uses)), roots=roots, guest=True)
    return replace(outer, uses=uses, narrowed=tuple(inner))


def _layer(table: Table, folder: str, grants: Sequence[str] | None) -> Grant:
    if grants is None:
        entries = [one for one in table.paths if one.access in ("read", "write") and not one.grant_only]
        roots = [Root(entry.path, entry.access == "write", owned=True) for entry in entries]
        if table.working_folder != "none":
            roots.append(Root(folder, table.working_folder == "ask", owned=False))
        uses = tuple(name for name, one in table.resources.items() if not one.grant_only)
        return Grant(table, folder, False, tuple(roots), table.web, (), uses)
    if grants and grants[0] == DEFAULTS:
        old, new = _layer(table, folder, None), _layer(table, folder, grants[1:])
        return replace(old, added=new, **{of: getattr(old, of) + getattr(new, of) for of in ("roots", "hosts", "uses")})
    named = {kind: [one.partition(":")[2] for one in grants if one.startswith(f"{kind}:")] for kind in KINDS}
    roots = [Root(path, kind == "write", owned=True) for kind in ("read", "write") for path in named[kind]]
    hosts = tuple(HostPattern.parse(host) for host in named["web"])
    uses = tuple(name for name in named["use"] if name in table.resources)
    return Grant(table, folder, True, tuple(roots), hosts, tuple(named["send"]), uses)
