"""The destinations of a handle, with what vouches for each. Labels and clearances are the kernel's own check's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lockgate.capabilities.labels import Label
from lockgate.capabilities.reach import file_label as file_label
from lockgate.capabilities.reach import host_bounds, recipient_clearance
from lockgate.capabilities.reach import shown_path as shown_path
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.urls import HostPattern
from lockgate.workers.gate.grants import Grant, entries_over
from lockgate.workers.gate.values import Destination
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.parts import Declared
from lockgate.workers.policy.schema import Host


@dataclass(frozen=True)
class Reach:
    barred: str | None = None
    destination: Destination | None = None
    label: Label | None = None
    """Of what can be read through it."""
    also: tuple[Destination, ...] = ()
    """The people who can see what is written to a shared store, and a program's other destinations."""
    mixes: bool = False
    """It is a program's, which can send whatever it can read."""

    @property
    def destinations(self) -> tuple[Destination, ...]:
        return () if self.destination is None else (self.destination, *self.also)

    def as_a_send(self) -> "Reach":
        sent = self.destination and self.destination.model_copy(update={"effect": "send"})
        return replace(self, destination=sent)


def recipient(address: str, grant: Grant) -> Destination:
    document = grant.policy.document
    entry = document.recipients.get(address) or document.recipients.get(f"*@{address.partition('@')[2]}")
    granted = grant.vouches_recipient(address)
    return Destination(
        kind="person",
        name=address,
        effect="send",
        clearance=recipient_clearance(grant.table, address),
        owned=address in document.own_addresses,
        named=granted or (entry is not None and entry.vouched),
        topics=None if granted or entry is None else topic_limit(entry.topics),
    )


def shared_with(addresses: Iterable[str], grant: Grant, store: str | None = None) -> tuple[Destination, ...]:
    """Naming a shared store in a grant vouches for its readers."""
    readers = (recipient(address, grant) for address in addresses)
    vouched = {"named": True, "topics": None} if grant.explicit else {}
    return tuple(one.model_copy(update={"shared": store, **vouched}) for one in readers)


def topic_limit(topics: list[str] | None) -> tuple[str, ...] | None:
    return None if topics is None else tuple(topics)


def declared_label(policy: Policy, path: str) -> Declared | None:
    return next((entry.label for entry in entries_over(policy, path) if entry.label), None)


def host_reach(host: HostPattern, name: str, grant: Grant) -> Reach:
    """A fetch from one host, or from any that a pattern covers."""
    policy, entry, bounds = grant.policy, host_entry(grant.policy, host), host_bounds(grant.table, host, name)
    assert bounds.clearance is not None
    destination = Destination(
        kind="host",
        name=name,
        effect="fetch",
        clearance=bounds.clearance,
        owned=any(one.host != "*" and one.covers(host) for one in policy.document.owner.hosts),
        named=entry.vouched or grant.vouches_host(host),
        topics=None if grant.vouches_host(host) else topic_limit(entry.topics),
    )
    return Reach(destination=destination, label=bounds.label)


def as_argument_of(remote: McpScope, reach: Reach, grant: Grant) -> Reach:
    """The kernel does not make the request to a URL that a server is given, so only the policy can call it a fetch."""
    entry = grant.policy.document.mcp.get(remote.server)
    fetches = entry is not None and entry.effect_of(remote.tool) in ("read", "fetch")
    return reach if fetches else reach.as_a_send()


def host_entry(policy: Policy, host: HostPattern) -> Host:
    """The most specific [hosts] entry that covers it."""
    best = next(one.pattern for one in policy.table.hosts if one.pattern.covers(host))
    return policy.document.hosts.get(best) or Host.model_construct()


def service_reach(name: str, allow: tuple[str, ...], grant: Grant) -> Reach:
    compiled, service = grant.table.resources[name], grant.policy.document.services[name]
    destination = Destination(
        kind="service",
        name=name,
        effect="fetch" if all(one.startswith(("GET ", "HEAD ")) for one in allow) else "send",
        clearance=compiled.clearance,
        named=service.vouched or grant.vouches_service(name),
        topics=None if grant.vouches_service(name) else topic_limit(service.topics),
        area="web" if name == "search" else None,
    )
    return Reach(destination=destination, label=compiled.label)
