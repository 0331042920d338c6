"""The names that a call to an MCP server sends to, and those that its result gives as readers and authors."""

import contextlib
from collections.abc import Iterator

from pydantic import JsonValue

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.scopes import McpScope
from lockgate.workers.gate.calls.reach import Reach, topic_limit
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.service_names import ServiceName, anyone_on
from lockgate.workers.gate.values import Destination
from lockgate.workers.policy.load import Policy
from lockgate.workers.policy.servers import KnownName

MAX_NAMES = 100


def name_parameters(policy: Policy, scope: McpScope | None) -> dict[str, str]:
    """The kind of name that each holds."""
    if scope is None or (entry := policy.document.mcp.get(scope.server)) is None:
        return {}
    return entry.tool(scope.tool).name_parameters


def name_reaches(scope: McpScope, arguments: dict[str, JsonValue], grant: Grant) -> Iterator[Reach]:
    for parameter, kind in name_parameters(grant.policy, scope).items():
        given = arguments.get(parameter)
        names = [] if given in (None, "") else given if isinstance(given, list) else [given]
        if len(names) > MAX_NAMES or not all(type(name) in (str, int) for name in names):
            raise ValueError(f"{parameter}: should be a name, or a list of at most {MAX_NAMES}")
        yield from (_reach(ServiceName.checked(kind, scope.server, str(name)), grant) for name in names)


def _reach(name: ServiceName, grant: Grant) -> Reach:
    listed = grant.policy.document.mcp[name.server].names.get(f"{name.kind}:{name.name}")
    entry = listed or KnownName.model_construct()
    if not entry.mine and any(layer.recipients for layer in grant.layers):
        return Reach(barred=f"This task may write only to the addresses in its grant, and not to {name.shown}.")
    destination = Destination(
        kind="person",
        name=name.party,
        effect="send",
        clearance=entry.clearance or grant.policy.usual,
        owned=entry.mine,
        named=entry.vouched,
        listed=listed is not None,
        topics=topic_limit(entry.topics),
    )
    return Reach(destination=destination)


def readers_on(server: str, stated: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, (_party(server, one) for one in stated)))


def authors_on(server: str, stated: tuple[str, ...], readers: tuple[str, ...]) -> tuple[str, ...]:
    """What stands in a channel or an item was written by someone who can read it, so that place is an author too."""
    places = (one for one in readers if (name := ServiceName.of(one)) and name.kind in ("channel", "item"))
    return (*(_party(server, one) or anyone_on(server) for one in stated), *places)


def _party(server: str, stated: str) -> str | None:
    """From `KIND:NAME` or a mail address. A server cannot speak of another's names."""
    kind, _, name = stated.partition(":")
    with contextlib.suppress(ValueError):
        return ServiceName.checked(kind, server, name).party if kind.isalpha() and name else parse_address(stated)
    return None
