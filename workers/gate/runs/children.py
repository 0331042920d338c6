"""A child session, which the kernel opens at its parent's label. It spends its parent's budgets."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from lockgate.capabilities.gating import Delegate, Work
from lockgate.capabilities.labels import Label
from lockgate.capabilities.link import Frame
from lockgate.workers.gate.apply import Rejoined
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.kernel import Front
from lockgate.workers.gate.session import Session


async def in_a_child(context: Context, request: Delegate, work: Callable[[Context], Awaitable[None]]) -> Label:
    """The child's label once `work` has ended."""
    sessions: list[Session] = []

    async def run(frame: Frame) -> None:
        order, kernel = Work.model_validate_json(frame.message), context.kernel.within_another(frame.id)
        sessions.append(session := Session(kernel, context.session.memory, order.session, order.versions))
        front = Front(kernel, context.front.timer)
        await work(replace(context, kernel=kernel, session=session, front=front, delegated=True, watched=None))

    try:
        await context.kernel.wait_for(request, run)
    finally:
        for session in sessions:
            del context.session.memory.sessions[session.id]
            with context.session.change():
                context.apply(Rejoined(session.history))
    return sessions[0].label
