"""`search_files` over a tree of small files, against `grep -r`."""

import asyncio
import functools
import random
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.speed.figures import Line
from benchmarks.speed.sampling import Timed, expect, interleave, timings
from benchmarks.speed.scene import Scene

IN_A_FOLDER = 25
NEEDLE = "needle_in_a_haystack"
IGNORED = """
    __pycache__/ *.py[cod] *.so .Python build/ dist/ downloads/ eggs/ .eggs/ sdist/ var/ wheels/ *.egg-info/ *.egg
    MANIFEST *.manifest *.spec pip-log.txt htmlcov/ .tox/ .coverage .coverage.* .cache coverage.xml *.cover *.mo *.pot
    *.log db.sqlite3 instance/ docs/_build/ target/ .ipynb_checkpoints .venv env/ venv/ /site .mypy_cache/ *.swp *~
"""


async def search(scene: Scene) -> AsyncIterator[Line]:
    count = scene.size(50_000, 5_000)
    wanted = _plant(scene.work / "tree", count)

    async def grep() -> float:
        began, command = time.perf_counter(), ["grep", "-rn", NEEDLE, "tree"]
        found = await asyncio.to_thread(subprocess.check_output, command, cwd=scene.work, env=scene.environment)
        seconds = time.perf_counter() - began
        expect(sorted(line.rpartition(":")[0] for line in found.decode().splitlines()), wanted)
        return seconds

    async with scene.kernel(scene.idle_model) as kernel:
        session = await kernel.session(folder=scene.work)

        async def ours(**more: bool) -> float:
            began = time.perf_counter()
            result = await session.call("search_files", query=NEEDLE, path="tree", **more)
            seconds = time.perf_counter() - began
            expect(sorted(line.rpartition(":")[0] for line in result.text.splitlines()), wanted)
            return seconds

        await session.call("search_files", query=NEEDLE, path="note0.txt")
        contenders: dict[str, Timed] = {"text": ours, "regex": functools.partial(ours, regex=True), "grep -r": grep}
        found = timings(await interleave(contenders, rounds=scene.size(3, 1), kept=1))
    against = {"grep -r": found["grep -r"]}
    yield Line(f"`search_files` over {count:,} small files", found["text"], against, most=10)
    yield Line("The same, as a regular expression", found["regex"], against)


def _plant(top: Path, count: int) -> list[str]:
    """Files of about 1 kB, under a .gitignore that leaves none out. Gives the place of each needle."""
    dice, places = random.Random(0), []
    words = ["".join(dice.choices("etaoinshrdlu_", k=dice.randint(2, 9))) for _ in range(2_000)]
    lines = [" ".join(dice.choices(words, k=7)) + "\n" for _ in range(5_000)]
    for number in range(count):
        folder = number // IN_A_FOLDER
        path = top / f"package{folder // 40}" / f"module{folder % 40}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        planted = number % 1_000 == 999
        path.write_text(f"{NEEDLE}\n" * planted + "".join(dice.choices(lines, k=22)))
        places += [f"{path.relative_to(top.parent)}:1"] * planted
    (top / ".gitignore").write_text("\n".join(IGNORED.split()))
    return sorted(places)
