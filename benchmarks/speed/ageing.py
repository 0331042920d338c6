"""A call late in a long session against one early in a new session, in the same kernel."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from benchmarks.speed.figures import Line, timing
from benchmarks.speed.sampling import Sample, Timed, Wrong, expect, interleave
from benchmarks.speed.scene import WORDS, Scene, small_call
from lockgate.capabilities.events import Decision, Event, Result
from lockgate.client.kernel import Kernel
from lockgate.testing import Call, ModelRequest, ScriptedModel, Turn

SAME = 1.2
DROPPED, KEPT = 5, 10
"""So a new session's samples lie around its tenth call."""
PATIENCE = 60

Kind = TypeVar("Kind")
Step = Callable[[], Awaitable[Sample]]


async def direct(scene: Scene) -> AsyncIterator[Line]:
    age, files = scene.size(1_000, 200), _new_files(scene)
    async with scene.kernel() as kernel:

        async def start() -> Timed:
            session = await scene.session(kernel)
            return lambda: small_call(session, next(files))()

        old, new = await _old_and_new(start, age, rounds=scene.size(8, 3))
    yield Line(f"A session's {age:,}th call, each to another file", timing(old), {"its 10th": timing(new)}, SAME)


async def turns(scene: Scene) -> AsyncIterator[Line]:
    age, puppets = scene.size(1_000, 100), _Puppets(scene)
    with ScriptedModel(puppets.move) as puppets.model:
        async with scene.kernel(puppets.model.url) as kernel:
            with contextlib.closing(puppets):
                old, new = await _old_and_new(lambda: puppets.start(kernel), age, rounds=scene.size(4, 2))
    for work, part, most in (
        (f"The call in an agent's {age:,}th turn, from the model's reply to the result", "call", SAME),
        ("The part of that after the decision", "performing", None),
        ("That whole turn, which sends the model all of the history", "turn", None),
    ):
        late, early = (timing([getattr(sample, part) for sample in samples]) for samples in (old, new))
        yield Line(work, late, {"its 10th": early}, most)


async def _old_and_new(
    start: Callable[[], Awaitable[Step[Sample]]], age: int, rounds: int
) -> tuple[list[Sample], list[Sample]]:
    """One session's steps around its `age`th, in turn with those of a new session for each block."""
    old, new, steps = await start(), _Renewed(start), DROPPED + KEPT
    for _ in range(age - rounds * steps // 2):
        await old()
    found = await interleave({"old": old, "new": new.step}, rounds=rounds, dropped=DROPPED, kept=KEPT)
    return found["old"], found["new"]


class _Renewed(Generic[Sample]):
    def __init__(self, start: Callable[[], Awaitable[Step[Sample]]]) -> None:
        self._start = start
        self._ages = itertools.cycle(range(DROPPED + KEPT))

    async def step(self) -> Sample:
        if next(self._ages) == 0:
            self._step = await self._start()
        return await self._step()


def _new_files(scene: Scene) -> Iterator[str]:
    for number in itertools.count():
        (scene.work / f"page{number}.txt").write_text("word " * WORDS)
        yield f"page{number}.txt"


@dataclass(frozen=True)
class _TurnTimes:
    call: float
    performing: float
    turn: float


class _Puppets:
    """Agents' runs that go one turn at a time: the scripted model keeps each request waiting for its reply."""

    model: ScriptedModel

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._files = _new_files(scene)
        self._loop = asyncio.get_running_loop()
        self._asked: asyncio.Queue[asyncio.Future[Turn] | Wrong] = asyncio.Queue()
        self._runs: list[asyncio.Task[None]] = []
        self._replies: set[asyncio.Future[Turn]] = set()

    def move(self, _: ModelRequest) -> Turn:
        """Runs in the model's thread. A request is freed at the next, or that would hold up the clock's own thread."""
        del self.model.requests[:-1]
        return asyncio.run_coroutine_threadsafe(self._wait_for_reply(), self._loop).result()

    async def start(self, kernel: Kernel) -> Step[_TurnTimes]:
        events: asyncio.Queue[tuple[float, Event]] = asyncio.Queue()
        session = await kernel.session(
            self._scene.grants,
            folder=self._scene.work,
            on_event=lambda event: events.put_nowait((time.perf_counter(), event)),
        )

        async def run() -> None:
            outcome = await session.run("Count the words of every page")
            self._asked.put_nowait(Wrong(f"the run ended: {outcome.reason}"))

        self._runs.append(asyncio.create_task(run()))
        reply = await self._next_request()

        async def step() -> _TurnTimes:
            nonlocal reply
            reply.set_result(Turn(calls=[Call("word_count", {"file": next(self._files)})], input_tokens=1))
            began = time.perf_counter()
            reply = await self._next_request()
            turn = time.perf_counter() - began
            decided, _ = await _next_event(events, Decision)
            ended, result = await _next_event(events, Result)
            expect(result.text, str(WORDS))
            return _TurnTimes(ended - began, ended - decided, turn)

        return step

    def close(self) -> None:
        for run in self._runs:
            run.cancel()
        for reply in self._replies:
            if not reply.done():
                reply.set_result(Turn("Done."))

    async def _wait_for_reply(self) -> Turn:
        reply: asyncio.Future[Turn] = self._loop.create_future()
        self._replies.add(reply)
        self._asked.put_nowait(reply)
        try:
            return await reply
        finally:
            self._replies.discard(reply)

    async def _next_request(self) -> asyncio.Future[Turn]:
        asked = await asyncio.wait_for(self._asked.get(), PATIENCE)
        if isinstance(asked, Wrong):
            raise asked
        return asked


async def _next_event(events: asyncio.Queue[tuple[float, Event]], kind: type[Kind]) -> tuple[float, Kind]:
    while True:
        when, event = await asyncio.wait_for(events.get(), PATIENCE)
        if isinstance(event, kind):
            return when, event
