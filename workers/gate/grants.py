"""A task's grant as the gate sees it: with the whole policy, and with what it vouches for."""

from dataclasses import dataclass, field

from lockgate.capabilities import grants
from lockgate.capabilities.grants import grant_of
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.schema import Files


@dataclass(frozen=True)
class Grant(grants.Grant):
    policy: Policy = field(kw_only=True)

    @classmethod
    def of(
        cls,
        policy: Policy,
        folder: str,
        grants: tuple[str, ...] | None,
        narrowed: tuple[tuple[str, ...], ...] = (),
        guest: bool = False,
    ) -> "Grant":
        return cls(**vars(grant_of(policy.table, folder, grants, narrowed, guest)), policy=policy)

    def area(self, name: str) -> str | None:
        """A store that a --grant names needs no step in a plan."""
        return None if self.explicit else name

    @property
    def skill_folders(self) -> list[str]:
        marked = (entry.path for entry in self.policy.document.files.values() if entry.skills)
        return [path for path in marked if self.bars_file(path, write=False) is None]

    def vouches_host(self, host: HostPattern) -> bool:
        named = self.added or self
        return named.explicit and any(one.host != "*" and one.covers(host) for one in named.hosts)

    def vouches_recipient(self, address: str) -> bool:
        return address in (self.added or self).recipients

    def vouches_service(self, name: str) -> bool:
        return self.explicit or (self.added is not None and name in self.added.uses)


def entries_over(policy: Policy, path: str) -> list[Files]:
    """The policy's [files] entries that hold `path`, deepest first."""
    entries = [entry for entry in policy.document.files.values() if beneath(path, entry.path)]
    return sorted(entries, key=lambda entry: -len(entry.path))
