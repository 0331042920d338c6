"""The gates that are running. One serves a session and those that it delegates to, and never any other."""

import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.policy import Sandbox
from lockgate.kernel.gate.link import Link
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.supervisor import Recipe, Supervisor

MAX_IDLE = 128
IDLE_SECONDS = 60
PROCESSOR_SECONDS = 7 * 86_400


@dataclass
class Gate:
    link: Link | None = None
    shown: str | None = None
    """The highest level that it has been shown. Whatever it asks for is checked against this, whatever it says."""
    granted: tuple[object, Grant] | None = None
    """The last grant that was worked out for it, and from which versions."""
    users: int = 0
    idle: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Its process ends at this deadline."""
    starting: trio.Lock = field(default_factory=trio.Lock)


class Gates:
    def __init__(self, supervisor: Supervisor, secrets: Secrets, nursery: trio.Nursery) -> None:
        self._supervisor, self._secrets, self._nursery = supervisor, secrets, nursery
        self._gates: dict[str, Gate] = {}

    @contextlib.asynccontextmanager
    async def of(self, session: str, sandbox: Sandbox) -> AsyncIterator[Gate]:
        """It is started again if it has ended. Past the limit, the one that has been idle longest is stopped."""
        gate = self._gates[session] = self._gates.pop(session, Gate())
        gate.users, gate.idle.deadline = gate.users + 1, math.inf
        try:
            for idle in [name for name, one in self._gates.items() if not one.users][:-MAX_IDLE]:
                self.stop(idle)
            if gate.link is None or gate.link.worker.killed or gate.link.worker.hung_up or gate.idle.cancel_called:
                await self._start(gate, Recipe.of_part(sandbox, PROCESSOR_SECONDS, "lockgate.workers.gate.main"))
            yield gate
        finally:
            gate.users -= 1
            gate.idle.deadline = math.inf if gate.users else trio.current_time() + IDLE_SECONDS

    async def warm(self, session: str, sandbox: Sandbox) -> None:
        with contextlib.suppress(Failure, OSError):
            async with self.of(session, sandbox):
                pass

    def stop(self, session: str) -> None:
        if (gate := self._gates.pop(session, None)) is not None and gate.link is not None:
            gate.link.worker.kill()

    async def _start(self, gate: Gate, recipe: Recipe) -> None:
        dead = gate.link
        async with gate.starting:
            if gate.link is dead:
                gate.link = await self._nursery.start(self._live, gate, recipe)

    async def _live(self, gate: Gate, recipe: Recipe, task_status: trio.TaskStatus[Link]) -> None:
        async with self._supervisor.worker(recipe) as worker:
            with trio.CancelScope() as gate.idle:
                task_status.started(link := Link(worker, self._secrets))
                await link.listen()
