"""A message that the account-security screen withheld is lent to `release_mail` alone, and that call always asks."""

from dataclasses import replace

from lockgate.capabilities.scopes import MailScope
from lockgate.workers.gate.calls.resolve import BadArguments, Plan
from lockgate.workers.withheld_ids import is_withheld_id


def with_release(plan: Plan) -> Plan:
    """The plan, marked if it would release a message."""
    if plan.tool.plugin is None and plan.request.tool == "release_mail":
        return replace(plan, request=plan.request.model_copy(update={"releases": True}))
    for loan in plan.loans:
        if isinstance(loan.scope, MailScope) and is_withheld_id(loan.scope.message or ""):
            raise BadArguments(f"{loan.parameter}: that message is withheld, and only release_mail takes its id.")
    return plan
