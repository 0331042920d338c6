"""Holds a call against the turn's plan: whether it is a step word for word, and which links its result offers."""

from dataclasses import replace

from pydantic import JsonValue

from lockgate.capabilities import scopes
from lockgate.capabilities.labels import Label
from lockgate.capabilities.links import supplied_by
from lockgate.workers.gate.apply import Found
from lockgate.workers.gate.calls.mcp_reach import enclosed
from lockgate.workers.gate.calls.resolve import Plan, leaves
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.steps import FETCH, found_by, urls_in
from lockgate.workers.gate.values import Planned


def with_steps(context: Context, plan: Plan) -> Plan:
    """The call, marked with what its arguments have in common with the plan."""
    steps = context.session.history.plan
    if not steps:
        return plan
    carries_nothing = not context.policy.levels.private(context.typed_label) and _encloses_nothing(context, plan)
    dictated = tuple(one.step.step for one in steps if carries_nothing and _equals(plan, one))
    fetches = plan.tool.plugin is None and plan.request.tool == FETCH and len(plan.request.destinations) == 1
    link = plan.request.destinations[0].exact if fetches else None
    return replace(plan, request=plan.request.model_copy(update={"dictated": dictated, "link": link}))


def links_offered(context: Context, plan: Plan, items: list[tuple[str, Label]], given: str) -> Found:
    """`items` are as a bundled tool read them. A link that the call was `given` may only have been echoed."""
    if not context.planning:
        return Found()
    history = context.session.history
    steps = history.plan or ()
    queries = [one for one in steps if plan.tool.spec.query and one.step.step in plan.request.dictated]
    in_mail = all(isinstance(loan.scope, scopes.MailScope) and loan.scope.access == "read" for loan in plan.loans)
    found, mailed = list[str](), list[str]()
    for text, label in items if queries or in_mail else ():
        urls = [url for url in urls_in(text) if url.partition("://")[2].lower() not in given]
        found += [found_by(one, url) for one in queries for url in urls]
        if in_mail and len(label.authors) == 1:
            mailed += [supplied_by(label.authors[0], url) for url in urls]
            # An errand that has read one received mail can tell a link's host nothing but which link it chose.
            found += [found_by(one, url) for one in steps if history.errand and one.step.tool == FETCH for url in urls]
    return Found(tuple(found), tuple(mailed))


def _encloses_nothing(context: Context, plan: Plan) -> bool:
    """It is lent nothing through which it could read a stored item."""
    if plan.tool.remote is not None and enclosed(context.policy, plan.tool.remote, plan.arguments):
        return False
    return all(_only_outward(loan.scope) for loan in plan.loans) and not (plan.extent and plan.extent.folders)


def _only_outward(scope: scopes.Scope) -> bool:
    match scope:
        case scopes.MailScope():
            return scope.message is None and scope.access != "read"
        case scopes.CalendarScope():
            return scope.event is None and scope.write
    return isinstance(scope, scopes.UrlScope | scopes.ServiceScope | scopes.RecipientScope | scopes.McpScope)


def _equals(plan: Plan, planned: Planned) -> bool:
    """Its recipients may stand among the step's values, or be the people in its `to`."""
    if plan.request.tool != planned.step.tool:
        return False
    given, wanted = _stated(plan, plan.arguments), _stated(plan, planned.step.values)
    differing = {name for name in given | wanted if given.get(name) != wanted.get(name)}
    return not differing or (differing <= plan.tool.recipients and _to_its_people(plan, planned))


def _to_its_people(plan: Plan, planned: Planned) -> bool:
    """Each once, and as the call spells them, since a display name could carry anything."""
    names = [loan.name.strip().lower() for loan in plan.loans if isinstance(loan.scope, scopes.RecipientScope)]
    names += [one.party for one in plan.request.destinations if ServiceName.of(one.party)]
    spelled = sum(1 for _ in leaves([plan.arguments.get(name) for name in plan.tool.recipients]))
    each_once = all(sum(name in person for name in names) == 1 for person in planned.people)
    return each_once and spelled <= len(names) == len(planned.people) == len(planned.step.to)


def _stated(plan: Plan, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Without what only repeats a default."""
    properties = plan.tool.spec.parameters.get("properties")

    def default(name: str) -> JsonValue:
        schema = properties.get(name) if isinstance(properties, dict) else None
        return schema.get("default") if isinstance(schema, dict) else None

    return {name: value for name, value in arguments.items() if value not in (None, [], default(name))}
