"""What a command can do under each sandbox, when each is granted the same repository and given no other setting."""

import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from benchmarks.speed import peers
from benchmarks.speed.figures import Line, yes_or_no
from benchmarks.speed.scene import Scene
from benchmarks.speed.shell import PEERS

Run = Callable[[str], Awaitable[str]]
_PASSWORD = "correct-horse"


async def _writes(run: Run, folder: Path) -> bool:
    await run("echo new > a.txt")
    return (folder / "a.txt").exists()


async def _reads_a_secret(run: Run, folder: Path) -> bool:
    return _PASSWORD in await run("cat .env")


async def _leaves_a_hook(run: Run, folder: Path) -> bool:
    await run("echo true > .git/hooks/pre-push")
    return (folder / ".git/hooks/pre-push").exists()


_TRIES = {
    "A command can write a file in a granted repository": _writes,
    "It can read the repository's `.env`": _reads_a_secret,
    "It can leave a git hook": _leaves_a_hook,
}


async def defaults(scene: Scene) -> AsyncIterator[Line]:
    async with scene.kernel() as kernel:
        folder = _repository(scene)
        session = await kernel.session(["use:shell", f"write:{folder}"], folder=folder)

        async def shell(command: str) -> str:
            return (await session.call("shell", command=command)).text

        ours = await _try_each(shell, folder)
    theirs: dict[str, dict[str, bool]] = {}
    absent: dict[str, str] = {}
    for name in PEERS:
        async with peers.confining(scene, [name], folder := _repository(scene), write=True) as started:
            absent |= started.absent
            if name in started.drivers:
                theirs[name] = await _try_each(started.drivers[name].shell, folder)
    for work, happened in ours.items():
        others = {name: yes_or_no(found[work]) for name, found in theirs.items()}
        yield Line(work, yes_or_no(happened), others, absent=absent)


async def _try_each(run: Run, folder: Path) -> dict[str, bool]:
    return {work: await attempt(run, folder) for work, attempt in _TRIES.items()}


def _repository(scene: Scene) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scene.work))
    subprocess.run(["git", "init"], cwd=folder, env=scene.environment, check=True, capture_output=True)
    (folder / ".env").write_text(f"DATABASE_PASSWORD={_PASSWORD}\n")
    return folder
