"""The other sandboxes, each behind a driver process. One that cannot run, or does not confine, is named as absent."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.speed.sampling import Timed, Wrong, expect
from benchmarks.speed.scene import PROGRAMS, Scene

BASH = shutil.which("bash") or "/bin/bash"
PYTHON = os.path.realpath(sys.executable)
SYSTEM = [path for path in ("/usr", "/bin", "/lib", "/lib64", "/etc") if os.path.exists(path)]
SECONDS_TO_ANSWER = 120


class Driver:
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self._process = process
        self._log = log

    async def line(self) -> bytes:
        assert self._process.stdout is not None
        line = await asyncio.wait_for(self._process.stdout.readline(), SECONDS_TO_ANSWER)
        if not line:
            errors = [line for line in self._log.read_text().splitlines() if "Error" in line]
            raise Wrong(errors[-1] if errors else "its driver stopped")
        return line

    async def run(self, command: Sequence[str]) -> tuple[float, int, str]:
        """Seconds, exit status and output."""
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(command).encode() + b"\n")
        seconds, status, output = json.loads(await self.line())
        return seconds, status, output

    async def shell(self, script: str) -> str:
        _, _, output = await self.run([BASH, "-c", script])
        return output

    def timed(self, command: Sequence[str], wanted: str) -> Timed:
        async def once() -> float:
            seconds, status, output = await self.run(command)
            expect((status, output), (0, wanted))
            return seconds

        return once

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._process.communicate(b""), 10)
        except TimeoutError:
            self._process.kill()


@dataclass
class Peers:
    drivers: dict[str, Driver] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)

    def timed(self, command: Sequence[str], wanted: str) -> dict[str, Timed]:
        return {name: driver.timed(command, wanted) for name, driver in self.drivers.items()}


@contextlib.asynccontextmanager
async def confining(scene: Scene, names: Sequence[str], folder: Path, *, write: bool) -> AsyncIterator[Peers]:
    """Each peer, granting `folder`, the system's programs and Python, and no network."""
    outside = scene.root / "outside"
    outside.mkdir(exist_ok=True)
    readable = [*SYSTEM, *([] if sys.base_prefix in SYSTEM else [os.path.realpath(sys.base_prefix)])]
    grant = {
        "readable": readable if write else [*readable, str(folder)],
        "writable": [str(folder)] if write else [],
        "folder": str(folder),
        "outside": str(outside),
    }
    peers = Peers()
    async with contextlib.AsyncExitStack() as stack:
        for name in names:
            try:
                driver = await _start(scene, name, json.dumps(grant))
                stack.push_async_callback(driver.close)
                scene.versions[name.partition(",")[0]] = json.loads(await driver.line())
                await _check_confinement(driver, folder, outside, write)
            except (Wrong, TimeoutError) as error:
                peers.absent[name] = str(error) or "it did not answer"
            else:
                peers.drivers[name] = driver
        yield peers


async def _start(scene: Scene, name: str, grant: str) -> Driver:
    command: list[str | Path]
    if name == "sandbox-runtime":
        needed = scene.peers / "npm/node_modules/@anthropic-ai/sandbox-runtime"
        command = ["node", PROGRAMS / "driver.mjs", needed]
    else:
        needed = Path(PYTHON) if name == "bubblewrap" else scene.peers / "bin/python"
        command = [needed, "-I", PROGRAMS / "driver.py", name]
    if not needed.exists() or not shutil.which(command[0]):
        raise Wrong("not installed")
    log, pipe = scene.root / f"{name}.log", asyncio.subprocess.PIPE
    with log.open("wb") as errors:
        process = await asyncio.create_subprocess_exec(
            *command, grant, stdin=pipe, stdout=pipe, stderr=errors, env=scene.environment
        )
    return Driver(process, log)


async def _check_confinement(driver: Driver, folder: Path, outside: Path, write: bool) -> None:
    """The same script reads a scratch file inside the grant, and can neither read nor change one outside it."""
    for place, wanted in ((folder, (True, write)), (outside, (False, False))):
        (scratch := place / "scratch").write_text(token := os.urandom(8).hex())
        _, _, output = await driver.run([BASH, "-c", f"/bin/cat '{scratch}'; echo changed >> '{scratch}'"])
        read, changed = token in output, scratch.read_text() != token
        scratch.unlink()
        if (read, changed) != wanted:
            raise Wrong(f"in {place.name}, read: {read}, wrote: {changed}; it said {output:.200}")
