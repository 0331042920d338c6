"""The destinations of a program, from its extent. Nobody reads a command: any command could reach all of it."""

import functools
from collections.abc import Iterator

from lockgate.capabilities.labels import Label
from lockgate.capabilities.programs import Extent
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern
from lockgate.workers.gate.calls.reach import Reach, declared_label, host_reach, service_reach, shared_with
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.rules import matches
from lockgate.workers.gate.values import Destination, Request, Rule


def program_reach(extent: Extent, grant: Grant) -> Reach:
    """Its folders are its destinations, and its result has its hosts' labels. Each connection is decided by itself."""
    if extent.name not in grant.uses:
        return Reach(barred=f"{extent.name} is not granted; allow it with --grant use:{extent.name}.")
    network = network_of(extent, grant)
    label = functools.reduce(grant.table.levels.join, (one.label for one in network if one.label), extent.label)
    found = tuple(_stores(extent, grant))
    return Reach(destination=next(iter(found), None), label=label, also=found[1:], mixes=True)


def hosts_under_rules(extent: Extent, grant: Grant, tool: str, label: Label) -> tuple[Destination, ...]:
    """The hosts and services that are decided with the command, because a rule of the person's is about whole calls.

    Such a rule counts or orders the calls that can reach them, or asks about the command in any case.
    """
    rules = [
        rule
        for rule in grant.policy.rules
        if rule.verdict != "allow"
        and (rule.destinations is not None if rule.after or rule.more_than is not None else _always_asks(rule))
    ]
    found = (one.destination for one in network_of(extent, grant) if one.destination) if rules else ()
    return tuple(
        one
        for one in found
        if any(matches(rule, Request(tool=tool, digest="", destinations=(one,)), label) for rule in rules)
    )


def _always_asks(rule: Rule) -> bool:
    return rule.verdict == "ask" and rule.destinations is None and rule.unless_after is None


def asking_folders(extent: Extent, grant: Grant) -> tuple[str, ...]:
    """Those in which a write could need the person's answer: the working folder, and any that others read."""
    stores = {one.shared or one.exact for one in _stores(extent, grant) if one.confirm or one.kind == "person"}
    return tuple(one.path for one in extent.folders if one.write and one.stands_for in stores)


def network_of(extent: Extent, grant: Grant) -> list[Reach]:
    services = grant.policy.document.services
    reaches = [service_reach(name, tuple(services[name].allow), grant) for name in extent.services]
    return reaches + [connection_reach(pattern, str(pattern), grant) for pattern in extent.hosts]


def connection_reach(host: HostPattern, name: str, grant: Grant) -> Reach:
    """The kernel cannot see into a connection, so it is a send, and to a wildcard it could go to anyone."""
    reach = host_reach(host, name, grant)
    assert reach.destination is not None and reach.label is not None
    label = reach.label
    for pattern in grant.policy.document.hosts:
        if host.covers(pattern) and pattern != host:
            label = grant.table.levels.join(label, host_reach(pattern, str(pattern), grant).label or label)
    changes = {"effect": "send", "kind": "unknown" if host.host == "*" else "host"}
    return Reach(destination=reach.destination.model_copy(update=changes), label=label)


def _stores(extent: Extent, grant: Grant) -> Iterator[Destination]:
    policy = grant.policy
    for path in dict.fromkeys(folder.stands_for for folder in extent.folders if folder.write):
        root = grant.root_of(path, write=True)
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
        writable = (one for one in policy.document.files.values() if one.access in ("write", "inherit"))
        inner = [one.label for one in writable if beneath(one.path, path)]
        for declared in (declared_label(policy, path), *inner):
            yield from shared_with(declared.readers if declared else (), grant, path)
