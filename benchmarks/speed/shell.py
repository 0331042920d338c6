"""`shell("true")` against `bash -c true` under each peer, all granted the same folder."""

import asyncio
import functools
import subprocess
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from pathlib import Path

from benchmarks.speed import peers, release
from benchmarks.speed.figures import Line, timing
from benchmarks.speed.sampling import APART, Timed, expect, interleave, timed_call, timings
from benchmarks.speed.scene import SUCCESS, Scene
from lockgate.testing import ScriptedModel

PEERS = ("nono-py", "bubblewrap", "sandlock", "sandbox-runtime")


async def writable(scene: Scene) -> AsyncIterator[Line]:
    async with release.running(scene, lambda theirs: _grants(theirs, write=True)) as released:
        also = released.timed("shell", SUCCESS, command="true")
        line, _ = await _compare(scene, "a small writable folder", also, write=True, rounds=scene.size(6, 2), kept=10)
    yield replace(line, others={name: one for name, one in line.others.items() if name not in also}, most=1.0)
    yield released.line("The same, against the last release", line.ours, line.others)


async def read_only(scene: Scene) -> AsyncIterator[Line]:
    line, _ = await _compare(scene, "a small read-only folder", {}, write=False, rounds=scene.size(3, 1), kept=10)
    yield line


async def repository(scene: Scene) -> AsyncIterator[Line]:
    entries = _make_repository(scene, scene.size(30_000, 3_000))
    where = f"a writable repository of {entries:,} entries"
    line, first = await _compare(scene, where, {}, write=True, rounds=scene.size(3, 1), kept=4)
    yield line
    yield Line("The first such call of a kernel, which searches the repository for secrets", timing([first]))


async def first_command(scene: Scene) -> AsyncIterator[Line]:
    """Each sample is a new kernel that has had one run, so it knows a model's key and looks for that in every file."""
    files = scene.size(50_000, 5_000)
    _make_files(scene.work / "src", (files + 8) // 9 * 10, ".py")

    async def ours() -> float:
        with ScriptedModel(["Ready."]) as model:
            async with scene.kernel(model.url) as kernel:
                session = await kernel.session(_grants(scene, write=True), folder=scene.work)
                expect((await session.run("Say that you are ready")).answer, "Ready.")
                return await timed_call(session, "shell", SUCCESS, command="true")

    async def grep() -> float:
        began = time.perf_counter()
        search = await asyncio.create_subprocess_exec("grep", "-rq", "PRIVATE KEY", scene.work, env=scene.environment)
        expect(await search.wait(), 1)
        return time.perf_counter() - began

    found = timings(await interleave({"": ours, "`grep -r`": grep}, rounds=scene.size(5, 1), kept=1))
    work = f"A kernel's first command in a writable folder of {files:,} files, each searched for secrets"
    yield Line(work, found.pop(""), found, under=timing([2.0]))


async def _compare(
    scene: Scene, where: str, also: Mapping[str, Timed], *, write: bool, rounds: int, kept: int
) -> tuple[Line, float]:
    async with scene.kernel() as kernel, peers.confining(scene, PEERS, scene.work, write=write) as others:
        session = await kernel.session(_grants(scene, write=write), folder=scene.work)
        contenders = others.timed([peers.BASH, "-c", "true"], "") | dict(also)
        contenders[""] = functools.partial(timed_call, session, "shell", SUCCESS, command="true")
        first = await contenders[""]()
        found = timings(await interleave(contenders, rounds=rounds, dropped=1, kept=kept, gap=APART))
    return Line(f'`shell("true")`, 50 ms apart, in {where}', found.pop(""), found, absent=others.absent), first


def _grants(scene: Scene, *, write: bool) -> list[str]:
    return ["use:shell", f"{'write' if write else 'read'}:{scene.work}"]


def _make_repository(scene: Scene, entries: int) -> int:
    """A tenth of it is committed source, about as much is git's own, and the rest is installed packages."""
    _make_files(scene.work / "src", entries // 10, ".py")
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *step], cwd=scene.work, env=scene.environment, check=True, capture_output=True)
    _make_files(scene.work / "node_modules", entries * 4 // 10, ".js")
    _make_files(scene.work / ".venv/lib/python3/site-packages", entries * 4 // 10, ".py")
    return sum(1 for _ in scene.work.rglob("*"))


def _make_files(top: Path, entries: int, suffix: str) -> None:
    """Nine files of about 2 kB to a folder, no two alike."""
    for number in range(entries // 10):
        folder = top / f"package{number // 50}" / f"part{number}"
        folder.mkdir(parents=True)
        for file in range(9):
            (folder / f"module{file}{suffix}").write_text(f"name = '{top.name} {number} {file}'\n" * 70)
