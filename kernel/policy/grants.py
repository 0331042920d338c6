"""A task's grant as the gate sees it: with the whole policy, and with what it vouches for."""

import os.path
from dataclasses import dataclass, field

from lockgate.capabilities import grants
from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.grants import KINDS, grant_of
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern
from lockgate.kernel.errors import Misuse
from lockgate.kernel.policy.load import Policy
from lockgate.kernel.policy.parts import suggestion
from lockgate.kernel.policy.schema import Files


@dataclass(frozen=True)
class Grant(grants.Grant):
    policy: Policy = field(kw_only=True)

    @classmethod
    def of(
        cls,
        policy: Policy,
        guards: Guards,
        folder: str,
        grants: tuple[str, ...] | None,
        narrowed: tuple[tuple[str, ...], ...] = (),
    ) -> "Grant":
        assert guards is policy.table.guards
        return cls(**vars(grant_of(policy.table, folder, grants, narrowed)), policy=policy)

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
