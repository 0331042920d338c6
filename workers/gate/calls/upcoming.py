"""The later calls of one model turn that would ask too, so that a front end can show them all in one question.

Foreseeing a call holds nothing and allows nothing. Each is still decided, asked about and answered in its own turn, and
its prompt has the id that it was foreseen under only if it is the same call and an answer would mean the same.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

from lockgate.capabilities.events import Ask
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.stored.held import Held
from lockgate.workers.gate.calls import errand_calls
from lockgate.workers.gate.calls.approvals import meaning, question
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import Ruling

MOST_TOGETHER = 9
MAX_CHARACTERS = 1_000_000


class Upcoming:
    def __init__(
        self, context: Context, calls: Sequence[ToolCall], rule_on: Callable[[ToolCall], tuple[Plan | None, Ruling]]
    ) -> None:
        self._context, self._calls, self._rule_on = context, deque(calls), rule_on
        self._foreseen: dict[str, Ask] = {}
        """By the digest of the call."""

    def advance(self) -> None:
        """The next call is about to be decided."""
        self._calls.popleft()

    def as_foreseen(self, held: Held) -> Held:
        """An id is used once, so one answer never serves a call that is made twice."""
        earlier = self._foreseen.pop(held.digest, None)
        if earlier is None or earlier.rule != held.ask.rule or meaning(earlier) != meaning(held.ask):
            return held
        return held.model_copy(update={"ask": held.ask.model_copy(update={"id": earlier.id})})

    def with_others(self, held: Held) -> Ask:
        others, room = dict[str, Ask](), MAX_CHARACTERS
        for later in self._that_would_ask():
            room -= len(later.ask.model_dump_json())
            if room < 0 or len(others) + 1 == MOST_TOGETHER:
                break
            if later.digest != held.digest and later.digest not in others:
                others[later.digest] = self.as_foreseen(later).ask
        self._foreseen |= others
        return held.ask.model_copy(update={"together": tuple(others.values())})

    def _that_would_ask(self) -> Iterator[Held]:
        """Not one that a call before it could let through, since a no to that would then not be asked for."""
        context, one_runs = self._context, False
        for call in self._calls:
            plan, ruling = self._rule_on(call)
            if plan is None or ruling.verdict == "deny" or errand_calls.offer(context, plan.request, ruling):
                continue
            if ruling.verdict == "allow" or (ruling.for_judge and context.has_judge):
                one_runs = True
            elif not (one_runs and _may_be_let_through(context, plan)):
                yield question(context, plan, ruling)


def _may_be_let_through(context: Context, plan: Plan) -> bool:
    """By a rule that depends on earlier calls, by reading where its link came from, or by a folder's shrinking."""
    return bool(context.policy.rules or plan.request.links or plan.request.link or plan.tool.program)
