"""Acts on the answer to a held call, and tells the session's agent what came of it.

While a run lasts, its session's held calls are marked as waited on. An answer from any process is then left for the
run, which performs the call while the model is thinking, between two batches of the agent's own calls.
"""

import contextlib
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import replace

import trio

from lockgate.capabilities import settling
from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Ask, Notice
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.gating import AwaitAnswer
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.stored.held import Held
from lockgate.capabilities.tasks import tasks
from lockgate.workers.gate.calls import approvals
from lockgate.workers.gate.calls.admission import rule_on
from lockgate.workers.gate.calls.catalog import discover_servers, tools_of
from lockgate.workers.gate.calls.errand_calls import without_item
from lockgate.workers.gate.calls.judge_case import Reading
from lockgate.workers.gate.calls.perform import Delegate, call_tools
from lockgate.workers.gate.calls.remote_loads import approved_by
from lockgate.workers.gate.context import Context, Spending, Task
from lockgate.workers.gate.settled import UNDO_PREFIX, Settled

SECONDS_BETWEEN_LOOKS = 0.2
MAX_AT_ONCE = 2 * settling.MAX_NEWS
"""Characters that the agent is told at one time. The rest follows."""


async def settle(context: Context, answer: Answer, delegate: Delegate) -> None:
    """`context` is for this call alone."""
    if (held := context.kernel.held.get(answer.id)) is None:
        raise Misuse(f"the call {answer.id} has already been answered")
    ask, under_way = held.ask, context.session.memory.settling
    if answer.choice != "no":
        # Whatever would stop it for a passing reason does so before the call is used up.
        await tools_of(context, context.grant())
        if context.lapsed():
            raise Misuse(f"that task's time has run out; first give it more: --resume {context.session.id} --for 10m")
        await _check_policy(context, ask)
    dropped = approvals.why_dropped(held, answer)
    if not approvals.accept(context, held, answer):
        _keep(context, held, settling.news_of(ask, settling.DROPPED[dropped] if dropped else settling.REFUSED))
        if dropped and answer.choice != "no":
            raise Misuse(f"the call {ask.id} has expired, and was not performed")
        return
    context.answered, context.task = held, Task(ask.task, ask.deliver)
    context.asked.add(ask.id)
    _keep(context, held, settling.news_of(ask, settling.UNKNOWN))
    under_way.add(ask.id)
    try:
        call = ToolCall(tool=ask.tool, arguments=ask.arguments)
        (result,) = await call_tools(context, [call], delegate, approved_by(ask))
        _keep(context, held, settling.news_of(ask, result))
    finally:
        under_way.discard(ask.id)


async def _check_policy(context: Context, ask: Ask) -> None:
    """An answer that is given under the wrong policy file must not use the call up."""
    if ask.policy in (None, context.policy.digest) or ask.policy_file == context.policy.path:
        return
    await discover_servers(context, {ask.tool.partition("__")[0]})
    tools = await tools_of(context, context.grant())
    _, ruling = rule_on(context, tools, ToolCall(tool=ask.tool, arguments=ask.arguments))
    if ruling.verdict == "deny":
        raise Misuse(
            f"the call {ask.id} was held under {ask.policy_file or 'the built-in policy'}, and "
            f"{context.policy.path or 'the built-in policy'} would deny it: {ruling.reason} It is still held."
        )


def _keep(context: Context, held: Held, text: str) -> None:
    """Not for a call that no agent made. Of one from before calls named their task, only the session says."""
    record = context.session.record
    if held.ask.task or (held.version == 1 and record.task and not record.gateway):
        fields = ((one.tool, one.label, one.text, one.quotable, one.given) for one in context.readings)
        readings = tuple(fields) if len(text) < settling.MAX_NEWS // 2 else ()
        settled = Settled(text=without_item(context.session.history.errand, text), readings=readings)
        context.kernel.settled.keep(context.session.id, held.ask.id, settled)


def has_untold_answer(context: Context) -> bool:
    return any(not id.startswith(UNDO_PREFIX) for id in _untold(context))


def _untold(context: Context) -> list[str]:
    return [id for id in context.kernel.settled.ids(context.session.id) if id not in context.session.memory.settling]


class Answers:
    """For one run."""

    def __init__(self, context: Context, delegate: Delegate) -> None:
        self.between_calls = trio.StrictFIFOLock()
        """Held while the agent's calls are decided and performed."""
        self._context, self._delegate = context, delegate
        self._watched: set[str] = set()
        self._told: set[str] = set()
        self._look_for_news = True

    def watch(self) -> None:
        """From now on, answers to the session's held calls are left for this run."""
        self._context.watched = self._watched
        self._watched.update(self._context.kernel.held.wait_on_all(self._context.session.id))

    def stop_watching(self) -> None:
        """An answer that was left and not taken up stays with its call, for the session's next run."""
        if self._context.watched is not None:
            self._context.watched = None
            for id in self._watched:
                self._context.kernel.held.unmark(id)

    @contextlib.asynccontextmanager
    async def taken_up_meanwhile(self) -> AsyncIterator[None]:
        async def look() -> None:
            while True:
                await trio.sleep(SECONDS_BETWEEN_LOOKS)
                async with self.between_calls:
                    await self.take_up()

        async with tasks() as nursery:
            nursery.start_soon(look)
            yield
            async with self.between_calls:
                nursery.cancel_scope.cancel()

    async def take_up(self) -> None:
        """Act on each answer that has been left. One that cannot be acted on leaves its call held."""
        context = self._context
        for id in context.kernel.held.answered(context.session.id) if self._watched else ():
            if id not in self._watched:
                continue
            answer = Answer.model_validate_json(await context.kernel.wait_for(AwaitAnswer(id=id)))
            apart = replace(context, attended=False, readings=deque(), spending=Spending(context.spending.calls))
            self._look_for_news = True
            try:
                await settle(apart, answer, self._delegate)
            except Misuse as error:
                context.kernel.held.stop_waiting(id)
                await context.tell(Notice(text=str(error)))
            context.spending.calls = apart.spending.calls
            if context.kernel.held.get(id) is None:
                context.held.pop(id, None)
                context.stopped[:] = [one for one in context.stopped if (one.call, one.verdict) != (id, "ask")]

    def news(self) -> str:
        """What the agent has yet to be told. Its label is already the session's."""
        context, texts = self._context, list[str]()
        if not self._look_for_news:
            return ""
        self._look_for_news = False
        for id in _untold(context):
            if id in self._told or (settled := context.kernel.settled.get(id)) is None:
                continue
            if sum(map(len, texts)) + len(settled.text) > MAX_AT_ONCE:
                self._look_for_news = True
                break
            self._told.add(id)
            texts.append(settled.text)
            for fields in settled.readings:
                context.note_reading(Reading(*fields))
        return "\n\n".join(texts)

    def heard(self) -> None:
        """The agent has stored all that it was told."""
        while self._told:
            self._context.kernel.settled.remove(self._told.pop())
