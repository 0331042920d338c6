"""Asks the planner what the person's message calls for. It is shown nothing that a tool or an agent wrote."""

import contextlib
import datetime
from collections.abc import Iterable

from pydantic import JsonValue

from lockgate.capabilities.addresses import parse_address
from lockgate.capabilities.events import Notice
from lockgate.capabilities.gating import Start
from lockgate.capabilities.relayed import MakePlan, Steps
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.steps import Step
from lockgate.workers.gate.apply import LONGEST_SAID, MAX_SAID
from lockgate.workers.gate.calls.mcp_tools import described_from
from lockgate.workers.gate.calls.tool import Tool
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.runs.names import contacts_called
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.typed import typed_in
from lockgate.workers.gate.values import Planned

_OUTWARD = {"recipients", "url", "service"}
_NOT_FOR_ERRANDS = {"command", "background", "writable_file", "folder", "memory", "contacts"}
_AREAS = {"mailbox": "mail", "message": "mail", "calendar": "calendar", "event": "calendar", "memory": "memory"}


async def make_plan(
    context: Context, typed: str, tools: list[Tool], today: datetime.date
) -> tuple[Planned, ...] | None:
    """None if there is no plan, and then the table decides as it does without one."""
    settings, contacts = context.policy.document.plan, context.policy.document.contacts
    if settings is None or not context.planning:
        return None
    shown = {tool.spec.name: tool for tool in tools if _has_effect(context, tool) and _reviewed(context, tool)}
    if not shown:
        return None
    said = [*context.session.history.said, typed[:LONGEST_SAID]][-MAX_SAID:]
    roles = contacts.roles if contacts else {}
    case: dict[str, JsonValue] = {
        "today": f"{today:%A, %Y-%m-%d}",
        "roles": [*roles],
        "tools": [tool.spec.model_dump(include={"name", "description", "parameters"}) for tool in shown.values()],
        "person_said": [*said],
    }
    report = await context.kernel.start_within(
        settings.seconds, Start(worker="planner"), MakePlan(case=case), Steps, who="the planner"
    )
    if isinstance(report, Failed):
        await context.tell(Notice(text=f"there is no plan, so more may ask: {report.reason}"))
    if isinstance(report, Failed) or report.steps is None:
        return None
    steps = [step for step in report.steps if step.tool in shown]
    names = dict.fromkeys(name for step in steps for name in (*step.to, step.link_from) if name)
    people = await contacts_called(context, list(names)) | _by_address(names, said)
    people |= {name: (roles[name.casefold()],) for name in names if name.casefold() in roles}
    return tuple(_planned(context, step, shown[step.tool], people, said) for step in steps)


def _mentioned(name: str, said: list[str]) -> bool:
    """A name may change its last letter, as Anna does in Polish."""
    stems = (word[:-1] if len(word) > 3 else word for word in name.casefold().split() if len(word) > 1)
    return any(stem in text.casefold() for stem in stems for text in said)


def _by_address(names: Iterable[str], said: list[str]) -> dict[str, tuple[str, ...]]:
    """An address that the planner made up is nobody's."""
    typed, found = {address for text in said for address in typed_in(text).addresses}, {}
    for name in names:
        with contextlib.suppress(ValueError):
            found[name] = parse_address(name)
    return {name: (address,) for name, address in found.items() if address in typed}


def _planned(context: Context, step: Step, tool: Tool, people: dict[str, tuple[str, ...]], said: list[str]) -> Planned:
    own, kinds = context.policy.document.own_addresses, {need.kind for need in tool.spec.needs}
    addressed = {name: people.get(name, ()) + _in_its_service(context, tool, name, said) for name in step.to}
    roles = context.policy.document.contacts.roles if context.policy.document.contacts else {}
    typed = (person for name, person in addressed.items() if name.casefold() in roles or _mentioned(name, said))
    return Planned(
        step=step,
        people=tuple(filter(None, addressed.values())),
        typed=tuple(filter(None, typed)),
        senders=tuple(one for one in people.get(step.link_from or "", ()) if one not in own),
        areas=_areas(context, step, tool),
        errand=bool(kinds & _OUTWARD or tool.names) and not kinds & _NOT_FOR_ERRANDS and not tool.spec.irreversible,
    )


def _in_its_service(context: Context, tool: Tool, name: str, said: list[str]) -> tuple[str, ...]:
    """The name as the policy lists it, or else as the person wrote it, of each kind that the tool takes."""
    if tool.remote is None:
        return ()
    server, bare, kinds = tool.remote.server, name.lstrip("@#"), dict.fromkeys(kind for _, kind in tool.names)
    known = (one.partition(":") for one in context.policy.document.mcp[server].names)
    found = [(kind, one) for kind, _, one in known if kind in kinds and one.lstrip("@#").casefold() == bare.casefold()]
    if not found and any(bare in text for text in said):
        found = [(kind, one) for kind in kinds for one in dict.fromkeys((name, bare))]
    return tuple(ServiceName(kind, server, one).party for kind, one in found)


def _areas(context: Context, step: Step, tool: Tool) -> tuple[str, ...]:
    """The stores that a step writes to, and the web if it goes there. One that gives its URL is for that URL alone."""
    needs, remote = tool.spec.needs, tool.remote
    areas = [_AREAS[need.kind] for need in needs if need.kind in _AREAS and need.access != "read"]
    if any(need.service == "search" or (need.kind == "url" and need.parameter not in step.values) for need in needs):
        areas.append("web")
    if remote is not None and context.policy.document.mcp[remote.server].effect_of(remote.tool) != "fetch":
        areas.append(f"server:{remote.server}")
    return tuple(dict.fromkeys(areas))


def _has_effect(context: Context, tool: Tool) -> bool:
    if tool.remote is not None:
        return context.policy.document.mcp[tool.remote.server].effect_of(tool.remote.tool) != "read"
    return any(need.kind in _OUTWARD or (need.kind in _AREAS and need.access != "read") for need in tool.spec.needs)


def _reviewed(context: Context, tool: Tool) -> bool:
    """A server that could read files as it described its tools may have put them in those words."""
    settings = context.policy.document.plan
    listed = settings is not None and tool.plugin in settings.reviewed and not described_from(context, [tool])
    return tool.plugin is None or listed
