"""One measurement's scratch folder, with its policy, its files and its kernels."""

import contextlib
import functools
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import lockgate
from benchmarks.speed.sampling import Timed, timed_call
from lockgate.client.kernel import Kernel
from lockgate.client.session import Session

PROGRAMS = Path(__file__).resolve().parent / "programs"
WORDS = 200
SUCCESS = "[Exit status 0]"


@dataclass
class Scene:
    root: Path
    peers: Path
    """The environment in which the peers are installed."""
    quick: bool
    versions: dict[str, str] = field(default_factory=dict)
    """Of the peers that have run."""

    idle_model = "http://127.0.0.1:9"
    """For a route that is never asked. Its key is a secret to strike from all that is read, as in real use."""

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    @functools.cached_property
    def work(self) -> Path:
        """A small folder: twenty notes of `WORDS` words."""
        folder = self.root / "work"
        folder.mkdir()
        for number in range(20):
            (folder / f"note{number}.txt").write_text("word " * WORDS)
        return folder

    @property
    def environment(self) -> dict[str, str]:
        """For programs that are timed: none of the person's keys, proxies or settings."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.root), "LANG": "C.UTF-8"}

    def policy(self, model: str | None = None, host: str | None = None, plugin: bool = True, more: str = "") -> Path:
        """Everything under `work` may be granted, and no limit stops a long run."""
        lines = [
            # It would classify the plugin once, with the person's own key if there is no scripted model.
            "judge.enabled = false",
            f'files.work = {{ path = "{self.work}", access = "write" }}',
            "limits = { turns = 100_000, calls = 100_000, tokens = 1_000_000_000 }",
            f'shell = {{ folders = ["work"], hosts = {[host] if host else []} }}',
            f"web.hosts = {[host] if host else []}",
        ]
        if plugin:
            lines.append(f'tools.timed.path = "{shutil.copy(PROGRAMS / "plugin.py", self.root)}"')
        if model:
            (self.root / "key").write_text("sk-scripted-" + os.urandom(12).hex())
            route = f'api = "anthropic", model = "scripted", base_url = "{model}", context = 10_000_000'
            lines.append(f'models.main = {{ {route}, key = {{ file = "key" }} }}')
        (path := self.root / "policy.toml").write_text("\n".join((*lines, more)))
        return path

    def kernel(
        self, model: str | None = None, host: str | None = None, state: str = "state"
    ) -> contextlib.AbstractAsyncContextManager[Kernel]:
        return lockgate.start(self.policy(model, host), self.root / state)

    @property
    def grants(self) -> list[str]:
        """What a call to the plugin needs."""
        return ["use:timed", f"read:{self.work}"]

    async def session(self, kernel: Kernel, more: Sequence[str] = ()) -> Session:
        return await kernel.session([*self.grants, *more], folder=self.work)


def small_call(session: Session, file: str = "note0.txt") -> Timed:
    return functools.partial(timed_call, session, "word_count", str(WORDS), file=file)
