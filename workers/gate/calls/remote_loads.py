"""The prompt for a write that would add remote addresses, which are known only once its call is under way."""

from dataclasses import dataclass, replace

from lockgate.capabilities.events import Ask
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.values import Destination, Ruling

RULE = "remote-load"
_LONGEST_IN_REASON = 200


@dataclass(frozen=True)
class RemoteLoads:
    document: str
    addresses: tuple[str, ...]

    @property
    def reason(self) -> str:
        first, *rest = self.addresses
        shown = first if len(first) <= _LONGEST_IN_REASON else f"{first[:_LONGEST_IN_REASON]}…"
        document = self.document[-_LONGEST_IN_REASON:]
        more = f" and {len(rest):,} more" if rest else ""
        return f"Opening {document} would load {shown}{more}, which could carry out what the agent has read."

    def question(self, plan: Plan, clearance: str) -> tuple[Plan, Ruling]:
        """The call with each address among its destinations. It is about none of them, so no answer can stand."""
        hosts = (Destination(kind="host", name=one, effect="fetch", clearance=clearance) for one in self.addresses)
        request = plan.request.model_copy(update={"destinations": (*plan.request.destinations, *hosts)})
        return replace(plan, request=request), Ruling("ask", RULE, self.reason)


def approved_by(ask: Ask) -> tuple[str, ...]:
    return ask.destinations if ask.rule == RULE else ()
