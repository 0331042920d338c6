"""Starts, watches and ends workers. A worker is handed out once, and is killed when its job ends."""

import contextlib
import os
import socket
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.orders import Confinement, Spawn, Spawned
from lockgate.capabilities.policy import Sandbox, Table
from lockgate.kernel.templates import Template
from lockgate.kernel.worker import Worker

MAX_THREADS = 128
MAX_DESCRIPTORS = 128
AGENT_MEMORY = 2 * 1024**3
WATCH_SECONDS = 0.25
MAX_SPARES = 3
HAND_OVER_SECONDS = 0.004
"""Unless calls come quickly, a fork waits this long, so that it takes no processor from the last call's result."""
RIPE_SECONDS = 0.02
"""A spare that is taken sooner than this may not have been ready, so its recipe gets one more."""
STALE_SECONDS = 0.25
"""When one has waited this long, one is enough again."""


@dataclass(frozen=True)
class Recipe:
    """Workers of one recipe are interchangeable until they get their order."""

    api: str | None
    sandbox: Sandbox
    spawn: Spawn

    @classmethod
    def tool(cls, table: Table, plugin: Plugin | None) -> "Recipe":
        memory, seconds = table.limits.tool_memory_mb * 1024**2, table.limits.tool_seconds
        spawn = Spawn(plugin=plugin, memory_bytes=memory, cpu_seconds=seconds, descriptors=MAX_DESCRIPTORS)
        return cls(None, table.sandbox, spawn)

    @classmethod
    def agent(cls, table: Table, api: str) -> "Recipe":
        seconds = table.limits.seconds
        spawn = Spawn(plugin=None, memory_bytes=AGENT_MEMORY, cpu_seconds=seconds, descriptors=MAX_DESCRIPTORS)
        return cls(api, table.sandbox, spawn)

    @classmethod
    def part(cls, table: Table, module: str, readable: tuple[str, ...] = (), preload: tuple[str, ...] = ()) -> "Recipe":
        """A trusted worker or a driver."""
        return cls.of_part(table.sandbox, table.limits.seconds, module, readable, preload)

    @classmethod
    def of_part(
        cls, sandbox: Sandbox, seconds: int, module: str, readable: tuple[str, ...] = (), preload: tuple[str, ...] = ()
    ) -> "Recipe":
        spawn = Spawn(plugin=None, memory_bytes=AGENT_MEMORY, cpu_seconds=seconds, descriptors=MAX_DESCRIPTORS)
        return cls(
            "parts", sandbox, spawn.model_copy(update={"part": module, "readable": readable, "preload": preload})
        )


@dataclass
class _Spares:
    ready: deque[Worker] = field(default_factory=deque)
    wanted: int = 1
    filling: bool = False

    @property
    def waited(self) -> float:
        """For how long the next one has been there."""
        return trio.current_time() - self.ready[0].started if self.ready else 0

    def keep(self, wanted: int) -> None:
        self.wanted = wanted
        while len(self.ready) > wanted:
            self.ready.pop().dismiss()


class Supervisor:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._templates: dict[tuple[str | None, Sandbox], Template] = {}
        self._spares: dict[Recipe, _Spares] = {}
        self._living: set[Worker] = set()
        self._started = 0
        self._watching = False

    def template(self, api: str | None, sandbox: Sandbox) -> Template:
        template = self._templates.get((api, sandbox))
        if template is None or not template.alive:
            if template is not None:
                template.stop()
            template = self._templates[api, sandbox] = Template(api, sandbox)
        return template

    async def confinement(self, sandbox: Sandbox) -> Confinement:
        return await self.template(None, sandbox).ready()

    @contextlib.asynccontextmanager
    async def worker(self, recipe: Recipe, *, spare: bool = False) -> AsyncIterator[Worker]:
        """A worker that has had no order. With `spare`, the next is made ready once this one is done with."""
        worker = self._take_spare(recipe) or await self._spawn(recipe)
        try:
            yield worker
        finally:
            worker.dismiss()
            if spare and not (spares := self._spares.setdefault(recipe, _Spares())).filling:
                spares.filling = True
                self._nursery.start_soon(self._fill, recipe, spares)

    def drop_spares(self) -> None:
        for spares in self._spares.values():
            spares.keep(0)
        self._spares.clear()

    async def stop(self) -> None:
        self.drop_spares()
        living = list(self._living)
        for worker in living:
            worker.kill()
        with trio.move_on_after(2):
            for worker in living:
                await worker.ended.wait()
        for template in self._templates.values():
            template.stop()

    def _take_spare(self, recipe: Recipe) -> Worker | None:
        if (spares := self._spares.get(recipe)) is None:
            return None
        if spares.waited < RIPE_SECONDS:
            spares.wanted = min(spares.wanted + 1, MAX_SPARES)
        while spares.ready:
            worker = spares.ready.popleft()
            if worker.template.alive and not worker.killed and not worker.hung_up:
                return worker
            worker.dismiss()
        return None

    async def _fill(self, recipe: Recipe, spares: _Spares) -> None:
        await trio.sleep(HAND_OVER_SECONDS if spares.wanted == 1 else 0)
        with contextlib.suppress(Failure, OSError):
            while len(spares.ready) < spares.wanted:
                spares.ready.append(await self._spawn(recipe))
        spares.filling = False
        # Fewer may be wanted than when the last was ordered.
        spares.keep(spares.wanted)

    async def _spawn(self, recipe: Recipe) -> Worker:
        template = self.template(recipe.api, recipe.sandbox)
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            channel, their_channel = socket.socketpair()
            ours.enter_context(channel)
            theirs.enter_context(their_channel)
            output, their_output = os.pipe()
            ours.callback(os.close, output)
            theirs.callback(os.close, their_output)
            spawned = await template.ask(recipe.spawn, (their_channel.fileno(), their_output))
            assert isinstance(spawned, Spawned)
            ours.pop_all()
        self._started += 1
        worker = Worker(self._started, spawned.pid, template, channel, output)
        self._living.add(worker)
        self._nursery.start_soon(self._tend, worker)
        if not self._watching:
            self._watching = True
            self._nursery.start_soon(self._watch)
        return worker

    async def _tend(self, worker: Worker) -> None:
        await worker.tend()
        self._living.discard(worker)

    async def _watch(self) -> None:
        """Retires surplus spares, and counts threads: the one resource that no limit of the process bounds."""
        while self._living:
            await trio.sleep(WATCH_SECONDS)
            for spares in self._spares.values():
                if spares.waited > STALE_SECONDS:
                    spares.keep(1)
            for worker in [one for one in self._living if not one.killed]:
                with contextlib.suppress(OSError):
                    # That folder has two links, and one more for each thread.
                    if os.stat(f"/proc/{worker.pid}/task").st_nlink - 2 > MAX_THREADS:
                        worker.kill(f"started more than {MAX_THREADS} threads")
        self._watching = False
