"""The last release as a peer: its own client, kernel and workers, with the same policy and a folder of its own."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure, Line
from benchmarks.speed.sampling import Timed, expect
from benchmarks.speed.scene import PROGRAMS, Scene
from tests.compatibility.releases import install, released_commits

COMMIT = released_commits()[-1]
NAME = f"release {COMMIT[:7]}"


@dataclass(frozen=True)
class Release:
    driver: peers.Driver | None
    why_absent: str = ""

    def timed(self, tool: str, wanted: str, /, **arguments: str) -> dict[str, Timed]:
        return {NAME: self.driver.timed([tool, json.dumps(arguments)], wanted)} if self.driver else {}

    def line(self, work: str, ours: Figure, found: Mapping[str, Figure]) -> Line:
        if self.driver is None:
            return Line(work, ours, most=1.0, absent={NAME: self.why_absent})
        return Line(work, ours, {NAME: found[NAME]}, most=1.0)


@contextlib.asynccontextmanager
async def running(scene: Scene, grants: Callable[[Scene], Sequence[str]]) -> AsyncIterator[Release]:
    """It is absent if the checkout lacks its commit."""
    theirs = replace(scene, root=scene.root / "release")
    theirs.root.mkdir()
    try:
        installed = install(COMMIT, theirs.root / "venv")
    except LookupError as error:
        yield Release(None, str(error))
        return
    command: list[str | Path] = [installed.python, "-I", PROGRAMS / "released.py"]
    command += [theirs.policy(), theirs.root / "state", theirs.work, *grants(theirs)]
    log, pipe = theirs.root / "errors.log", asyncio.subprocess.PIPE
    with log.open("wb") as errors:
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=errors)
    driver = peers.Driver(process, log)
    try:
        expect(Path(json.loads(await driver.line())).parent, installed.package)
        yield Release(driver)
    finally:
        await driver.close()
