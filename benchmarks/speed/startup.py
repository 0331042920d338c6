"""How long a command takes to get going, with its bytecode already compiled."""

import asyncio
import functools
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.speed.figures import Line, timing
from benchmarks.speed.sampling import expect, interleave, timings
from benchmarks.speed.scene import PROGRAMS, Scene
from lockgate.testing import ModelRequest, ScriptedModel

LOCKGATE = Path(sys.executable).with_name("lockgate")
ANSWER = "Hello."


async def first_request(scene: Scene) -> AsyncIterator[Line]:
    arrivals: list[float] = []

    def answer(_: ModelRequest) -> str:
        arrivals.append(time.perf_counter())
        return ANSWER

    async def until_request(*command: str | Path) -> float:
        arrivals.clear()
        began = time.perf_counter()
        expect((await _output(scene, *command), len(arrivals)), (ANSWER, 1))
        return arrivals[0] - began

    with ScriptedModel(answer) as model:
        options = ["--policy", scene.policy(model.url, plugin=False), "--state", scene.root / "state"]
        contenders = {
            "": lambda: until_request(LOCKGATE, "run", "Hi", *map(str, options)),
            "a bare anthropic SDK script": lambda: until_request(sys.executable, PROGRAMS / "bare_sdk.py", model.url),
        }
        await interleave(contenders, rounds=1, kept=1)
        found = timings(await interleave(contenders, rounds=scene.size(7, 2), kept=1))
    yield Line("From `lockgate run` to the first model request", found.pop(""), found, most=1.3)


async def help_page(scene: Scene) -> AsyncIterator[Line]:
    found = await interleave({"": functools.partial(_help, scene)}, rounds=1, dropped=1, kept=scene.size(15, 5))
    yield Line("`lockgate --help`", timing(found[""]), under=timing([0.3]))


async def _help(scene: Scene) -> float:
    began = time.perf_counter()
    expect("Usage:" in await _output(scene, LOCKGATE, "--help"), True)
    return time.perf_counter() - began


async def _output(scene: Scene, *command: str | Path) -> str:
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command, cwd=scene.work, env=scene.environment, stdin=nothing, stdout=pipe, stderr=pipe
    )
    output, errors = await process.communicate()
    expect(process.returncode and errors.decode(), 0)
    return output.decode().strip()
