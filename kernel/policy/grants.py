"""What one task may reach: its grants, within the policy, or with none the policy's own defaults."""

import os.path
from dataclasses import dataclass, replace

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.kernel.errors import Misuse
from lockgate.kernel.policy.guarded import Guards, matches_name
from lockgate.kernel.policy.load import Policy
from lockgate.kernel.policy.parts import suggestion
from lockgate.kernel.policy.schema import Files

KINDS = ["read", "write", "web", "send", "use"]


@dataclass(frozen=True)
class Root:
    path: str
    write: bool
    owned: bool
    """False for the working folder, where a write asks."""


@dataclass(frozen=True)
class Grant:
    policy: Policy
    guards: Guards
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

    @classmethod
    def of(
        cls,
        policy: Policy,
        guards: Guards,
        folder: str,
        grants: tuple[str, ...] | None,
        narrowed: tuple[tuple[str, ...], ...] = (),
    ) -> "Grant":
        outer, *inner = (cls._one(policy, guards, folder, layer) for layer in (grants, *narrowed))
        uses = tuple(name for name in outer.uses if all(name in layer.uses for layer in inner))
        return replace(outer, uses=uses, narrowed=tuple(inner)) if inner else outer

    @classmethod
    def _one(cls, policy: Policy, guards: Guards, folder: str, grants: tuple[str, ...] | None) -> "Grant":
        document = policy.document
        if grants is None:
            entries = [one for one in document.files.values() if one.access != "none" and not one.grant_only]
            roots = [Root(entry.path, entry.access == "write", owned=True) for entry in entries]
            if document.working_folder != "none":
                roots.append(Root(folder, document.working_folder == "ask", owned=False))
            withheld = ["shell"] if document.shell and document.shell.grant_only else []
            uses = tuple(name for name in usable(policy) if name not in withheld)
            return cls(policy, guards, folder, False, tuple(roots), tuple(document.web.hosts), (), uses)
        named = {kind: [one.partition(":")[2] for one in grants if one.startswith(f"{kind}:")] for kind in KINDS}
        roots = [Root(path, kind == "write", owned=True) for kind in ("read", "write") for path in named[kind]]
        hosts = tuple(HostPattern.parse(host) for host in named["web"])
        uses = tuple(name for name in named["use"] if name in usable(policy))
        return cls(policy, guards, folder, True, tuple(roots), hosts, tuple(named["send"]), uses)

    @property
    def layers(self) -> tuple["Grant", ...]:
        return (self, *self.narrowed)

    def includes(self, grant: str) -> bool:
        """Whether a canonical grant gives nothing that this one does not."""
        kind, _, target = grant.partition(":")
        match kind:
            case "web":
                wanted = HostPattern.parse(target)
                return all(any(pattern.covers(wanted) for pattern in layer.hosts) for layer in self.layers)
            case "send":
                return self.bars_recipient(target) is None
            case "use":
                return target in self.uses
        return self.bars_file(target, write=kind == "write") is None

    def bars_recipient(self, address: str) -> str | None:
        """Once a task names anyone with send:, it can write to those people and the owner alone."""
        if address in self.policy.document.own_addresses:
            return None
        if any(layer.recipients and address not in layer.recipients for layer in self.layers):
            return f"{address} is outside this task's grant; allow it with --grant send:{address}"
        return None

    def root_of(self, path: str, *, write: bool) -> Root | None:
        """The granted root that holds `path`: an owned one if any, and of those the deepest."""
        roots = [root for root in self.roots if beneath(path, root.path) and (root.write or not write)]
        roots = [root for root in roots if not any(beneath(path, inner) for inner in self.kept_back(root.path))]
        return max(roots, key=lambda root: (root.owned, len(root.path)), default=None)

    def kept_back(self, folder: str) -> list[str]:
        """What lies inside a folder and does not come with it, because only a --grant gives that."""
        entries = () if self.explicit else self.policy.document.files.values()
        return [one.path for one in entries if one.grant_only and one.path != folder and beneath(one.path, folder)]

    def bars_file(self, path: str, *, write: bool) -> str | None:
        """Why canonical `path` may not be used, if it may not. It completes "PATH ..."."""
        verb = "write" if write else "read"
        if self.guards.is_private(path):
            return "is Lockgate's own policy, state or secrets, or part of the system, which no grant gives"
        if write and self.guards.is_code(path):
            return "is code or data that Lockgate relies on, which no grant lets a task write"
        if not self._policy_allows(path, write=write):
            return f"is outside what the policy lets a task {verb}; add it under [files]" + (
                ' with access = "write"' if write else ""
            )
        if any(layer.root_of(path, write=write) is None for layer in self.layers):
            return f"is outside what this task may {verb}; allow it with --grant {verb}:PATH"
        if self.guards.looks_secret(path) and not self.reveals(path, write=write):
            return f"looks like a secret; to use it, name it in --grant {verb}:PATH, or under `reveal` in [files]"
        if write and self.guards.runs_later(path) and not self.names(path, write=True):
            return "would be executed later, outside the sandbox; to change it, name it in --grant write:PATH"
        return None

    def reveals(self, path: str, *, write: bool) -> bool:
        entries = entries_over(self.policy, path)
        return self.names(path, write=write) or any(matches_name(path, entry.reveal) for entry in entries)

    def bars_host(self, url: Url) -> str | None:
        if not self._policy_reaches(HostPattern(url.host, url.port)):
            return f"{url.authority} is not among the policy's [web] hosts"
        if not all(any(one.matches(url.host, url.port) for one in layer.hosts) for layer in self.layers):
            return f"{url.authority} is outside this task's grant; allow it with --grant web:{url.authority}"
        return None

    def names_host(self, url: Url) -> bool:
        """Whether the host was named exactly, by the task and by the policy, and so need not be public."""
        lists = [self.hosts] if self.policy.path is None else [self.hosts, self.policy.document.web.hosts]
        return all(any(one.exact and one.matches(url.host, url.port) for one in hosts) for hosts in lists)

    def vouches_host(self, host: HostPattern) -> bool:
        return self.explicit and any(one.host != "*" and one.covers(host) for one in self.hosts)

    def check(self) -> None:
        """Refuse, before the task starts, a grant that could give nothing."""
        for root in self.roots if self.explicit else ():
            if bar := self.bars_file(root.path, write=root.write):
                raise Misuse(f"cannot grant {root.path}: it {bar}")
        for pattern in self.hosts if self.explicit else ():
            if pattern.host != "*" and not self._policy_reaches(pattern) and not self._shell_reaches(pattern):
                raise Misuse(f"cannot grant {pattern}: it is not among the policy's [web] hosts")

    def names(self, path: str, *, write: bool) -> bool:
        named = any(root.path == path and root.owned and (root.write or not write) for root in self.roots)
        return named and not os.path.isdir(path)

    def _policy_allows(self, path: str, *, write: bool) -> bool:
        if self.policy.path is None:
            return True
        if entries := entries_over(self.policy, path):
            return entries[0].access in (("write",) if write else ("read", "write"))
        working = self.policy.document.working_folder
        return beneath(path, self.folder) and working in (("ask",) if write else ("read", "ask"))

    def _policy_reaches(self, pattern: HostPattern) -> bool:
        return self.policy.path is None or any(one.covers(pattern) for one in self.policy.document.web.hosts)

    def _shell_reaches(self, pattern: HostPattern) -> bool:
        shell = self.policy.document.shell
        return shell is not None and any(one.covers(pattern) for one in shell.hosts)


def entries_over(policy: Policy, path: str) -> list[Files]:
    """The policy's [files] entries that hold `path`, deepest first."""
    entries = [entry for entry in policy.document.files.values() if beneath(path, entry.path)]
    return sorted(entries, key=lambda entry: -len(entry.path))


def usable(policy: Policy) -> tuple[str, ...]:
    return tuple(policy.document.usable)


def locate(path: str, folder: str) -> str:
    """The canonical form of a path as someone spelled it."""
    return os.path.realpath(os.path.join(folder, os.path.expanduser(path)))


def canonical_grant(text: str, policy: Policy, folder: str) -> str:
    """A grant as typed, in the form that is stored, so that no later link or folder changes its meaning."""
    kind, _, target = text.partition(":")
    kind = kind.strip().lower()
    try:
        if kind not in KINDS or not target.strip():
            raise ValueError("a grant is read:PATH, write:PATH, web:HOST, send:ADDRESS or use:NAME")
        return f"{kind}:{_canonical_target(kind, target, policy, folder)}"
    except ValueError as error:
        raise Misuse(f"cannot grant {text!r}: {error}") from None


def _canonical_target(kind: str, target: str, policy: Policy, folder: str) -> str:
    match kind:
        case "web":
            return str(HostPattern.parse(target))
        case "send":
            return parse_address(target)
        case "use":
            if target not in usable(policy):
                raise ValueError(f"the policy has nothing of that name{suggestion(target, list(usable(policy)))}")
            return target
    path = locate(target, folder)
    if kind == "read" and not os.path.exists(path):
        raise ValueError(f"{path} does not exist")
    return path
