"""What a handle reaches: files, hosts, services and people, each with its label or clearance."""

import functools
from dataclasses import dataclass, replace

from lockgate.capabilities.labels import Label
from lockgate.capabilities.scopes import McpScope
from lockgate.capabilities.urls import HostPattern
from lockgate.kernel.gate.values import Destination
from lockgate.kernel.policy.grants import Grant, entries_over
from lockgate.kernel.policy.load import Policy
from lockgate.kernel.policy.parts import Declared
from lockgate.kernel.policy.schema import Host
from lockgate.kernel.store.file_labels import Left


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
    granted = address in grant.recipients
    return Destination(
        kind="person",
        name=address,
        effect="send",
        clearance=(entry and entry.clearance) or grant.policy.usual,
        owned=address in document.own_addresses,
        named=granted or (entry is not None and entry.vouched),
        topics=None if granted or entry is None else topic_limit(entry.topics),
    )


def shared_with(declared: Declared | None, grant: Grant, store: str | None = None) -> tuple[Destination, ...]:
    """Naming a shared store in a grant vouches for its readers."""
    readers = (recipient(address, grant) for address in (declared.readers if declared else ()))
    vouched = {"named": True, "topics": None} if grant.explicit else {}
    return tuple(one.model_copy(update={"shared": store, **vouched}) for one in readers)


def topic_limit(topics: list[str] | None) -> tuple[str, ...] | None:
    return None if topics is None else tuple(topics)


def file_label(grant: Grant, path: str, left: Left | None) -> Label:
    """The deepest label in the policy, joined with what the sessions that wrote the file `left` on it."""
    policy, source = grant.policy, shown_path(path, grant.folder)
    label = policy.label(source, declared_label(policy, path), level=policy.usual, topics=("documents",))
    if left is None:
        return label
    overridden = left.overrides is not None and not policy.levels.above(label.level, left.overrides)
    written = [sourced(policy, source, one) for one in (left.label, *left.marks)]
    return functools.reduce(policy.levels.join, written if overridden else [label, *written])


def sourced(policy: Policy, source: str, kept: Label) -> Label:
    """A stored label as its reader gets it."""
    return policy.levels.label(
        source, kept.level, topics=kept.topics, readers=kept.readers or (), trusted=kept.trusted, authors=kept.authors
    )


def declared_label(policy: Policy, path: str) -> Declared | None:
    return next((entry.label for entry in entries_over(policy, path) if entry.label), None)


def shown_path(path: str, folder: str) -> str:
    return "the working folder" if path == folder else path.removeprefix(folder + "/")


def host_reach(host: HostPattern, name: str, grant: Grant) -> Reach:
    """A fetch from one host, or from any that a pattern covers."""
    policy, entry = grant.policy, host_entry(grant.policy, host)
    destination = Destination(
        kind="host",
        name=name,
        effect="fetch",
        clearance=entry.clearance or policy.usual,
        owned=any(one.host != "*" and one.covers(host) for one in policy.document.owner.hosts),
        named=entry.vouched or grant.vouches_host(host),
        topics=None if grant.vouches_host(host) else topic_limit(entry.topics),
    )
    label = policy.label(name, entry.label, level=policy.levels.lowest, party=destination.party)
    return Reach(destination=destination, label=label)


def as_argument_of(remote: McpScope, reach: Reach, grant: Grant) -> Reach:
    """The kernel does not make the request to a URL that a server is given, so only the policy can call it a fetch."""
    entry = grant.policy.document.mcp.get(remote.server)
    fetches = entry is not None and (entry.tool(remote.tool).effect or entry.effect) in ("read", "fetch")
    return reach if fetches else reach.as_a_send()


def host_entry(policy: Policy, host: HostPattern) -> Host:
    """The most specific [hosts] entry that covers it."""
    matching = [pattern for pattern in policy.document.hosts if pattern.covers(host)]
    best = max(matching, key=lambda one: (one.exact, len(one.host), one.port is not None), default=None)
    return Host.model_construct() if best is None else policy.document.hosts[best]


def service_reach(name: str, allow: tuple[str, ...], grant: Grant) -> Reach:
    policy, service = grant.policy, grant.policy.document.services[name]
    destination = Destination(
        kind="service",
        name=name,
        effect="fetch" if all(one.startswith(("GET ", "HEAD ")) for one in allow) else "send",
        clearance=service.clearance or policy.usual,
        named=service.vouched or grant.explicit,
        topics=None if grant.explicit else topic_limit(service.topics),
    )
    # What a credential unlocks is private unless the policy says otherwise.
    level = policy.levels.lowest if service.key is None and service.label is None else policy.usual
    label = policy.label(destination.shown, service.label, level=level, party=destination.party)
    return Reach(destination=destination, label=label)
