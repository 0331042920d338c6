"""A kernel at rest, in a crowd of sessions, and after many calls."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Sequence

from benchmarks.loopback import serving
from benchmarks.speed import processes
from benchmarks.speed.figures import MB, Figure, Line, count, memory, timing
from benchmarks.speed.sampling import expect, timed_call
from benchmarks.speed.scene import SUCCESS, WORDS, Scene, small_call
from lockgate.client.kernel import Kernel
from lockgate.client.session import Session
from lockgate.testing import Call, ModelRequest, ScriptedModel, Turn

FAIR = 1.5
"""Sessions served one after another would come to 2."""
FLAT = 1.1
CALLS_IN_A_RUN = 2
CALLS_IN_A_BATCH = 100
SECONDS_BETWEEN_SAMPLES = 0.25


async def idle(scene: Scene) -> AsyncIterator[Line]:
    many = scene.size(100, 20)
    with serving(scene.work / "note0.txt") as host, ScriptedModel(_count_words) as model:
        async with scene.kernel(model.url, host) as kernel:
            booted = await processes.at_rest(kernel.pid)
            await _run(await scene.session(kernel))
            await _batch(scene, kernel, host)
            used = await processes.at_rest(kernel.pid)
            sessions = [await scene.session(kernel) for _ in range(many)]
            busiest = await _highest_memory(kernel.pid, asyncio.gather(*map(_run, sessions)))
            crowded = await processes.at_rest(kernel.pid)
    work = "An idle kernel's memory, after a run and 100 mixed calls"
    yield Line(work, memory(used.memory), {"just started": memory(booted.memory)}, under=memory(70 * MB))
    yield Line(f"All {used.processes + 1} processes then, as PSS", _pss(used.proportional))
    yield Line(f"All processes while {many} sessions each run an agent, as PSS at its highest", _pss(busiest))
    yield Line(f"The kernel's memory afterwards, with those {many} sessions open", memory(crowded.memory))
    yield Line(f"All {crowded.processes + 1} processes then, as PSS", _pss(crowded.proportional))


async def crowd(scene: Scene) -> AsyncIterator[Line]:
    many, each = scene.size(100, 20), scene.size(10, 5)
    with ScriptedModel(_count_words) as model:
        async with scene.kernel(model.url) as kernel:
            await _run(await scene.session(kernel))
            sessions = [await scene.session(kernel) for _ in range(many)]
            work = f"The slowest of {many} sessions at once"
            yield await _race(f"{work}, each making {each} calls", [_calls(one, each) for one in sessions])
            yield await _race(f"{work}, each an agent's run of three turns", [_run(one) for one in sessions])


async def soak(scene: Scene) -> AsyncIterator[Line]:
    total, held = scene.size(10_000, 1_000), []
    with serving(scene.work / "note0.txt") as host:
        async with scene.kernel(host=host) as kernel:
            for calls in (total // 10, total - total // 10):
                for _ in range(calls // CALLS_IN_A_BATCH):
                    await _batch(scene, kernel, host)
                held.append(await processes.at_rest(kernel.pid))
    (early, late), then = held, f"after {total // 10:,}"
    yield Line(f"Kernel memory after {total:,} calls", memory(late.memory), {then: memory(early.memory)}, FLAT)
    yield Line("Its descriptors", count(late.descriptors), {then: count(early.descriptors)}, 1.0)
    yield Line("Its processes", count(late.processes), {then: count(early.processes)}, 1.0)
    yield Line("Their memory, summed", memory(late.their_memory), {then: memory(early.their_memory)}, FLAT)


async def _highest_memory(pid: int, work: asyncio.Future[list[None]]) -> int | None:
    samples = []
    while not work.done():
        samples.append(await asyncio.to_thread(processes.proportional_memory, pid))
        await asyncio.wait([work], timeout=SECONDS_BETWEEN_SAMPLES)
    await work
    return max(filter(None, samples), default=None)


def _pss(size: int | None) -> Figure:
    return Figure(0, "not measured (needs root)") if size is None else memory(size)


async def _race(work: str, runners: Sequence[Awaitable[None]]) -> Line:
    began = time.perf_counter()

    async def finish(runner: Awaitable[None]) -> float:
        await runner
        return time.perf_counter() - began

    ends = await asyncio.gather(*map(finish, runners))
    return Line(work, timing([max(ends)]), {"the median session": timing([statistics.median(ends)])}, FAIR)


async def _batch(scene: Scene, kernel: Kernel, host: str) -> None:
    """A new session makes a command, a fetch, a denied call, a call that fails, and small calls."""
    session = await scene.session(kernel, ["use:shell", f"web:{host}"])
    await timed_call(session, "shell", SUCCESS, command="true")
    expect("word word" in (await session.call("fetch", url=f"http://{host}/")).text, True)
    expect((await session.call("word_count", file="../elsewhere.txt")).verdict, "deny")
    expect((await session.call("word_count", file="absent.txt")).error, True)
    await _calls(session, CALLS_IN_A_BATCH - 4)


async def _calls(session: Session, many: int) -> None:
    for _ in range(many):
        await small_call(session)()


async def _run(session: Session) -> None:
    outcome = await session.run("Count the words")
    expect(outcome.answer or outcome.reason, str([True] * CALLS_IN_A_RUN))


def _count_words(request: ModelRequest) -> Turn | str:
    """Its answer says whether each result was right."""
    if len(request.tool_results) < CALLS_IN_A_RUN:
        return Turn(calls=[Call("word_count", {"file": "note0.txt"})])
    return str([str(WORDS) in result for result in request.tool_results])
