"""50 MB through a file handle and through the proxy, against the same done directly."""

import asyncio
import functools
import os
import subprocess
import time
import zlib
from collections.abc import AsyncIterator

from benchmarks.loopback import serving
from benchmarks.speed import processes
from benchmarks.speed.figures import MB, Line, memory
from benchmarks.speed.peers import BASH
from benchmarks.speed.sampling import Timed, expect, interleave, timed_call, timings
from benchmarks.speed.scene import SUCCESS, Scene, small_call

SIZE = 50 * MB


async def handle(scene: Scene) -> AsyncIterator[Line]:
    (path := scene.work / "large.bin").write_bytes(os.urandom(SIZE))
    wanted = zlib.crc32(path.read_bytes())

    async def directly() -> float:
        began, value = time.perf_counter(), 0
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                value = zlib.crc32(block, value)
        expect(value, wanted)
        return time.perf_counter() - began

    async with scene.kernel(scene.idle_model) as kernel:
        session = await scene.session(kernel)
        await small_call(session)()
        ours = functools.partial(timed_call, session, "checksum", str(wanted), file=path.name)
        for line in await _compare(scene, kernel.pid, "Reading 50 MB through a handle", ours, directly, most=3):
            yield line


async def proxy(scene: Scene) -> AsyncIterator[Line]:
    (path := scene.root / "large.bin").write_bytes(os.urandom(SIZE))
    wanted = _bash(scene, f"cksum < '{path}'")
    with serving(path) as host:
        # A tunnel, as for HTTPS.
        command = f"curl --silent --show-error --proxytunnel http://{host}/ | cksum"

        async def directly() -> float:
            began = time.perf_counter()
            expect(await asyncio.to_thread(_bash, scene, command), wanted)
            return time.perf_counter() - began

        async with scene.kernel(host=host) as kernel:
            session = await scene.session(kernel, ["use:shell", f"web:{host}"])
            await timed_call(session, "shell", SUCCESS, command="true")
            ours = functools.partial(timed_call, session, "shell", wanted + SUCCESS, command=command)
            for line in await _compare(scene, kernel.pid, "Downloading 50 MB through the proxy", ours, directly):
                yield line


async def _compare(
    scene: Scene, pid: int, work: str, ours: Timed, directly: Timed, most: int | None = None
) -> list[Line]:
    before = processes.peak_memory(pid)
    found = timings(await interleave({"": ours, "directly": directly}, rounds=scene.size(7, 2), kept=1))
    peak = Line("The kernel's peak memory in that", memory(processes.peak_memory(pid)), {"before": memory(before)})
    return [Line(work, found.pop(""), found, most), peak]


def _bash(scene: Scene, command: str) -> str:
    return subprocess.check_output([BASH, "-c", command], env=scene.environment, text=True)
