"""Holds a call against the turn's plan: whether it is a step word for word, and which links its result offers."""

from dataclasses import replace

from pydantic import JsonValue

from lockgate.capabilities import scopes
from lockgate.capabilities.labels import Label
from lockgate.workers.gate.apply import Found
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.steps import FETCH, found_by, mailed_by, urls_in
from lockgate.workers.gate.values import Planned


def with_steps(context: Context, plan: Plan) -> Plan:
    """The call, marked with what its arguments have in common with the plan."""
    steps = context.session.history.plan
    if not steps:
        return plan
    carries_nothing = not context.policy.levels.private(context.typed_label) and _encloses_nothing(plan)
    dictated = tuple(one.step.step for one in steps if carries_nothing and _equals(plan, one))
    fetches = plan.tool.plugin is None and plan.request.tool == FETCH and len(plan.request.destinations) == 1
    link = plan.request.destinations[0].exact if fetches else None
    return replace(plan, request=plan.request.model_copy(update={"dictated": dictated, "link": link}))


def links_offered(context: Context, plan: Plan, items: list[tuple[str, Label]], given: str) -> Found:
    """`items` are as a bundled tool read them. A link that the call was `given` may only have been echoed."""
    if not context.planning:
        return Found()
    steps = context.session.history.plan or ()
    queries = [one for one in steps if plan.tool.spec.query and one.step.step in plan.request.dictated]
    in_mail = all(isinstance(loan.scope, scopes.MailScope) and loan.scope.access == "read" for loan in plan.loans)
    found, mailed = list[str](), list[str]()
    for text, label in items if queries or in_mail else ():
        urls = [url for url in urls_in(text) if url.partition("://")[2].lower() not in given]
        found += [found_by(one, url) for one in queries for url in urls]
        if in_mail and len(label.authors) == 1:
            mailed += [mailed_by(label.authors[0], url) for url in urls]
    return Found(tuple(found), tuple(mailed))


def _encloses_nothing(plan: Plan) -> bool:
    """It is lent nothing through which it could read a stored item."""
    return all(_only_outward(loan.scope) for loan in plan.loans) and not (plan.extent and plan.extent.folders)


def _only_outward(scope: scopes.Scope) -> bool:
    match scope:
        case scopes.MailScope():
            return scope.message is None and scope.access != "read"
        case scopes.CalendarScope():
            return scope.event is None and scope.write
    return isinstance(scope, scopes.UrlScope | scopes.ServiceScope | scopes.RecipientScope | scopes.McpScope)


def _equals(plan: Plan, planned: Planned) -> bool:
    if plan.request.tool != planned.step.tool:
        return False
    addressed = [loan for loan in plan.loans if isinstance(loan.scope, scopes.RecipientScope)]
    # As the call spells them, since a display name could carry anything.
    names = [loan.name.strip().lower() for loan in addressed]
    each_once = all(sum(name in person for name in names) == 1 for person in planned.people)
    if not each_once or not len(names) == len(planned.people) == len(planned.step.to):
        return False
    return _stated(plan, plan.arguments) == _stated(plan, planned.step.values)


def _stated(plan: Plan, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Without the recipients, and without what only repeats a default."""
    spec = plan.tool.spec
    properties, recipients = spec.parameters.get("properties"), plan.tool.recipients

    def default(name: str) -> JsonValue:
        schema = properties.get(name) if isinstance(properties, dict) else None
        return schema.get("default") if isinstance(schema, dict) else None

    stated = ((name, value) for name, value in arguments.items() if name not in recipients)
    return {name: value for name, value in stated if value not in (None, [], default(name))}
