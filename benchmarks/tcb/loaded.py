"""The modules in a kernel process, read from a real one. The tests check the count against this."""

import importlib.metadata
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import lockgate
from benchmarks.loopback import serving
from lockgate.testing import Call, ScriptedModel, Turn

PROBE = [sys.executable, "-E", "-P", str(Path(__file__).resolve().with_name("probe.py"))]


@dataclass(frozen=True)
class Loaded:
    files: dict[str, Path]
    """By module name."""

    @classmethod
    def read(cls, report: Path) -> "Loaded":
        rows = (line.split(" ", 1) for line in report.read_text().splitlines())
        return cls({name: Path(path) for name, path in rows})

    @property
    def ours(self) -> dict[str, Path]:
        return {name: path for name, path in self.files.items() if name.partition(".")[0] == "lockgate"}

    @property
    def packages(self) -> set[str]:
        """The third-party distributions. A module that none claims stands for itself."""
        owners, standard = importlib.metadata.packages_distributions(), Path(os.__file__).parent
        tops = {name.partition(".")[0] for name, path in self.files.items() if path.parent != standard}
        tops -= {"lockgate", *sys.stdlib_module_names}
        return {owner.lower().replace("_", "-") for top in tops for owner in owners.get(top, [top])}


def after_importing(modules: Iterable[str]) -> Loaded:
    with tempfile.NamedTemporaryFile() as report:
        subprocess.run([*PROBE, report.name, *sorted(modules)], check=True)
        return Loaded.read(Path(report.name))


async def after_a_run() -> Loaded:
    """A kernel with no policy, whose agent fetches a page, reads a file and runs a command for a scripted model."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        (work := root / "work").mkdir()
        (work / "note.txt").write_text(text := os.urandom(4).hex())
        # The client starts the kernel with sys.executable, so that is where the probe goes in.
        (python := root / "python").write_text(f'#!/bin/sh\nexec {shlex.join([*PROBE, f"{root}/report"])} "$@"\n')
        python.chmod(0o700)
        with serving(work / "note.txt") as host:
            calls = [Call("fetch", {"url": f"http://{host}/"}), Call("read_file", {"path": "note.txt"})]
            calls.append(Call("shell", {"command": "cat note.txt"}))
            with ScriptedModel([*(Turn(calls=[call]) for call in calls), "Done."]) as model:
                environment = {"HOME": scratch, "ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "sk-scripted-key"}
                with mock.patch.dict(os.environ, environment, clear=True), mock.patch("sys.executable", str(python)):
                    async with lockgate.start(state=root / "state") as kernel:
                        session = await kernel.session([f"write:{work}", f"web:{host}", "use:shell"], folder=work)
                        outcome = await session.run("Read the page and the note")
        results = model.requests[-1].tool_results if model.requests else []
        if outcome.status != "done" or [text in result for result in results] != [True] * len(calls):
            raise RuntimeError(f"the run did not make its calls: {outcome.reason or results}")
        return Loaded.read(root / "report")
