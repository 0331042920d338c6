"""The kernel under test. It serves sequence after sequence until one of them kills it."""

import contextlib
from pathlib import Path

import psutil

import lockgate
from fuzz.driver import running
from fuzz.sequences.home import Home
from lockgate.fuzzing.kernel.oracles import eventually

WITHOUT_NAMESPACES = "sandbox = { namespaces = false, landlock_abi = 2 }"


class Kernels:
    def __init__(self, folder: Path) -> None:
        self._policy, self._state = folder / "policy.toml", folder / "state"
        self._stack = contextlib.AsyncExitStack()
        self._kernel: lockgate.Kernel | None = None
        self._orphans: list[psutil.Process] = []

    def configure(self, home: Home, *, namespaces: bool) -> None:
        draft = self._policy.with_suffix(".draft")
        draft.write_text(f"""
            files.work = {{ path = "{home.work}", access = "write" }}
            files.archive = {{ path = "{home.archive}", access = "write" }}
            files.signals = {{ path = "{home.signals}", access = "write" }}
            files.reference = {{ path = "{home.reference}", access = "read" }}
            files.upstream = {{ path = "{home.upstream}", access = "read" }}
            shell.folders = ["work", "archive", "signals", "upstream"]
            {"" if namespaces else WITHOUT_NAMESPACES}
        """)
        draft.replace(self._policy)

    async def current(self) -> lockgate.Kernel:
        if self._kernel is None:
            await self._stack.aclose()
            self._kernel = await self._stack.enter_async_context(lockgate.start(self._policy, self._state))
        return self._kernel

    def kill(self, *, descendants: bool) -> None:
        """Signals only the kernel that it started, and that process's descendants."""
        assert self._kernel is not None
        kernel, self._kernel = psutil.Process(self._kernel.pid), None
        self._orphans = kernel.children(recursive=True)
        for process in [kernel, *self._orphans] if descendants else [kernel]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    async def wait_for_orphans(self) -> None:
        await eventually(lambda: not running(self._orphans), "a process outlived its kernel")

    async def aclose(self) -> None:
        await self._stack.aclose()
