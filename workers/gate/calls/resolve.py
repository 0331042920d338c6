"""Turns a proposed call into the scopes that it would be lent, and the request that the gate decides.

Raw arguments stop here. Each scope is cut to one argument, so what is decided is all that can happen.
"""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue, ValidationError

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.credentials import holds_credential
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import MASK
from lockgate.capabilities.gating import Loan, Locate, Surveyed
from lockgate.capabilities.labels import Label
from lockgate.capabilities.links import links_in
from lockgate.capabilities.programs import Extent
from lockgate.capabilities.scopes import (
    MAX_PATH,
    BackgroundScope,
    ContactsScope,
    MemoryScope,
    RecipientScope,
    Scope,
    ServiceScope,
    ShellScope,
    UrlScope,
)
from lockgate.capabilities.specs import Need
from lockgate.capabilities.urls import Url
from lockgate.capabilities.values import first_fault
from lockgate.workers.gate.calls.accounts import account_scope, accounts_for
from lockgate.workers.gate.calls.catalog import Tool, required
from lockgate.workers.gate.calls.drafts import as_drafted
from lockgate.workers.gate.calls.lookalikes import as_meant
from lockgate.workers.gate.calls.mcp_names import name_parameters, name_reaches
from lockgate.workers.gate.calls.mcp_reach import enclosed
from lockgate.workers.gate.calls.programs import hosts_under_rules
from lockgate.workers.gate.calls.reach import Reach, as_argument_of
from lockgate.workers.gate.calls.sources import own_label
from lockgate.workers.gate.calls.survey import reach_of, survey
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Destination, Request

MAX_NAMED = 100
"""How many files, URLs or recipients one call may name."""
_USES: dict[str, Literal["read", "write", "folder"]] = {
    "readable_file": "read",
    "writable_file": "write",
    "folder": "folder",
}


class BadArguments(Exception):
    """Goes back to the model, which can try again."""


@dataclass(frozen=True)
class Plan:
    tool: Tool
    arguments: dict[str, JsonValue]
    loans: tuple[Loan, ...]
    request: Request
    label: Label
    """Of whatever the tool says, before it has read anything."""
    free_texts: tuple[str, ...]
    """The values that name no handle."""
    extent: Extent | None = None
    """Of the program that it runs."""

    @property
    def target(self) -> str:
        names = filter(None, (ServiceName.of(one.party) for one in self.request.destinations))
        return ", ".join([*(one.name for one in names), *(loan.name for loan in self.loans)])


def resolve(context: Context, tool: Tool, arguments: dict[str, JsonValue]) -> Plan:
    grant, spec = context.grant(), tool.spec
    _check_keys(tool, arguments)
    lent = [pair for need in spec.needs for pair in _loans(context, grant, need, arguments)]
    reaches = [reach_of(found, grant) for _, found in lent]
    if tool.remote is not None:
        lent.append((Loan(parameter="", name=tool.remote.server, scope=tool.remote), survey(context, tool.remote)))
        reaches = [*(as_argument_of(tool.remote, reach, grant) for reach in reaches), reach_of(lent[-1][1], grant)]
        try:
            reaches = [*name_reaches(tool.remote, arguments, grant), *reaches]
        except ValueError as error:
            raise BadArguments(f"{error}.") from None
        reaches += enclosed(grant.policy, tool.remote, arguments)
    loans, surveyed = tuple(loan for loan, _ in lent), [found for _, found in lent]
    destinations = _destinations(reaches, arguments.get(spec.query or "")) + _beyond_undo(context, tool)
    destinations = as_drafted(destinations, [loan.scope for loan in loans])
    own = own_label(context, tool)
    # A reply cannot flow back into the one request that asked for it; with two, it can flow into the other.
    inflows = [
        reach.label
        for reach in reaches
        if reach.label
        and (reach.mixes or len(destinations) > 1 or reach.destination is None or reach.destination.effect == "write")
    ]
    handled = {*(need.parameter for need in spec.needs), *name_parameters(grant.policy, tool.remote)}
    free = tuple(text for _, text in leaves({name: one for name, one in arguments.items() if name not in handled}))
    exact = json.dumps([spec.name, arguments, [repr(loan.scope) for loan in loans]], sort_keys=True).encode()
    spelled = "\n".join(value for _, value in leaves(arguments))
    bars = [context.lapsed(), tool.disabled, _plugin_bar(tool, grant), *(reach.barred for reach in reaches)]
    reads = functools.reduce(context.join, inflows) if inflows else None
    extent = next((one.extent for one in surveyed if one.extent), None)
    if extent is not None and tool.remote is None:
        destinations += hosts_under_rules(extent, grant, spec.name, context.join(context.session.label, reads))
    leaves_the_machine = any(one.kind != "store" for one in destinations)
    request = Request(
        tool=spec.name,
        digest=context.session.digest(exact + (_to_be_sent(surveyed, reads) if leaves_the_machine else b"")),
        outside=next(filter(None, bars), None),
        destinations=destinations,
        reads=reads,
        yields=functools.reduce(context.join, (reach.label for reach in reaches), own),
        secret=(context.struck and MASK.encode() in exact + spelled.encode())
        or (leaves_the_machine and holds_secret(context, spelled)),
        links=links_in("\n".join(free)) if leaves_the_machine else (),
        irreversible=spec.irreversible,
        values=tuple(leaves(arguments)) if spec.irreversible else (),
    )
    return Plan(tool, arguments, loans, request, own, free, extent)


def _to_be_sent(surveyed: list[Surveyed], reads: Label | None) -> bytes:
    """A session goes on while a call is held, and must not change what an approval of that call lets out."""
    versions = [one.stamp for one in surveyed if one.stamp is not None]
    return repr((versions, reads and (reads.level, reads.topics, reads.readers))).encode()


def _destinations(reaches: list[Reach], query: JsonValue) -> tuple[Destination, ...]:
    found = dict.fromkeys(destination for reach in reaches for destination in reach.destinations)
    if not isinstance(query, str):
        return tuple(found)
    return tuple(one.model_copy(update={"exact": query}) if one.kind == "service" else one for one in found)


def _beyond_undo(context: Context, tool: Tool) -> tuple[Destination, ...]:
    return tuple(
        Destination(
            kind="store",
            name=f"{path} with no undo",
            effect="write",
            clearance=context.policy.levels.highest,
            exact=path,
            confirm=True,
            over_mb=limit,
        )
        for path, limit in context.beyond_undo
        if tool.program is not None
    )


def holds_secret(context: Context, text: str) -> bool:
    """A credential that the kernel does not hold may be written to a file, and may not be sent out."""
    return context.policy.document.screening.credentials and holds_credential(text)


def leaves(value: JsonValue, name: str = "") -> Iterator[tuple[str, str]]:
    """Every value in some arguments as text, each with the name of the parameter or field that holds it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, name)
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _check_keys(tool: Tool, arguments: dict[str, JsonValue]) -> None:
    """The worker checks types. This much is checked first, so that nobody is asked about a call that cannot run."""
    properties = tool.spec.parameters.get("properties")
    known = list(properties) if isinstance(properties, dict) else []
    closed = not tool.spec.parameters.get("additionalProperties") or tool.remote is None
    faults = [f"{name} is required" for name in required(tool.spec) if name not in arguments]
    faults += [f"there is no parameter {name[:64]!r}" for name in arguments if name not in known and closed][:5]
    if faults:
        raise BadArguments(f"{'; '.join(faults)}. {tool.spec.name} takes {', '.join(known) or 'no arguments'}.")


def _loans(
    context: Context, grant: Grant, need: Need, arguments: dict[str, JsonValue]
) -> Iterator[tuple[Loan, Surveyed]]:
    def lend(name: str, found: Surveyed) -> tuple[Loan, Surveyed]:
        return Loan.model_validate({"parameter": need.parameter, "name": name, "scope": found.scope}), found

    if need.kind == "service":
        service = grant.policy.document.services.get(need.service or "")
        allow = need.allow or tuple(service.allow if service else ())
        yield lend(need.service or "", survey(context, ServiceScope(name=need.service or "", allow=allow)))
        return
    if need.kind in ("memory", "contacts"):
        scope = MemoryScope(write=need.access != "read") if need.kind == "memory" else ContactsScope()
        yield lend(need.kind, survey(context, scope))
        return
    names = _names(need, grant, arguments.get(need.parameter))
    if len(names) > MAX_NAMED:
        raise BadArguments(f"{need.parameter}: at most {MAX_NAMED} may be named.")
    for name in names:
        if not isinstance(name, str):
            raise BadArguments(f"{need.parameter}: should be a string.")
        try:
            on_disk = need.kind in _USES
            yield lend(name, _located(context, need, name) if on_disk else survey(context, _scope(grant, need, name)))
        except (ValueError, Refuse) as error:
            fault = first_fault(error) if isinstance(error, ValidationError) else error
            raise BadArguments(f"{need.parameter}: {fault}.") from None


def _names(need: Need, grant: Grant, given: JsonValue) -> list[JsonValue]:
    if need.kind in ("mailbox", "calendar") and not given:
        # With none granted, one that is not stands in, so that the denial says what to grant.
        table = grant.policy.document.mail if need.kind == "mailbox" else grant.policy.document.calendars
        names = accounts_for(need, grant) or list(table)[:1]
        return [*(names if need.every else names[:1])]
    if need.kind == "folder" and need.every:
        return [*grant.skill_folders]
    given = need.default if given is None else given
    if need.kind == "recipients" and isinstance(given, str):
        return [name for name in re.split("[,;]", given) if name.strip()]
    return [] if given is None else given if isinstance(given, list) else [given]


def _scope(grant: Grant, need: Need, name: str) -> Scope:
    if need.kind == "url":
        return UrlScope(url=str(Url.parse(name)))
    if need.kind == "command":
        return ShellScope(command=name)
    if need.kind == "background":
        return BackgroundScope(id=name.strip(), stop=need.access != "read")
    if need.kind == "recipients":
        return RecipientScope(address=parse_address(name))
    return account_scope(need, name, grant)


def _located(context: Context, need: Need, name: str) -> Surveyed:
    if len(name) > MAX_PATH:
        raise ValueError(f"a path may have at most {MAX_PATH} characters")
    return as_meant(context, Locate(name=name, use=_USES[need.kind]))


def _plugin_bar(tool: Tool, grant: Grant) -> str | None:
    if tool.plugin is None or tool.plugin in grant.uses:
        return None
    return f"{tool.spec.name} is part of {tool.plugin}, which this task may not use."
