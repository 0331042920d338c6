"""The policy as it is on disk now, compiled by a confined worker. While there is none, nothing is allowed."""

import itertools
import os
from collections.abc import Callable

import trio

from lockgate.capabilities.compiling import MAX_POLICY, Compiled, Look, Rejected, Seen, look, order_for, read_policy
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.places import default_policy, default_state
from lockgate.capabilities.policy import Sandbox
from lockgate.capabilities.requests import Failed
from lockgate.kernel.conversation import converse
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.supervisor import Recipe, Supervisor
from lockgate.sandbox import runtime_paths

COMPILER = "lockgate.workers.policy.compiler"
SECONDS = 60
_FROM_COMPILER = codec_of(Look, Compiled, Rejected, Failed, most_values=2 * MAX_POLICY)


class Policies:
    def __init__(
        self, path: str | None, state: str | None, supervisor: Supervisor, secrets: Secrets, missing_ok: bool = False
    ) -> None:
        self._file, self._required = path or default_policy(os.environ), bool(path) and not missing_ok
        self.state = os.path.realpath(state or default_state(os.environ))
        self.supervisor, self.secrets = supervisor, secrets
        self.last: Compiled | None = None
        """The last that compiled. Only `current` may allow anything."""
        self.broken: str | None = None
        """Why the file could not be used, when it was last looked at."""
        self.on_change: list[Callable[[], None]] = [supervisor.drop_spares]
        self._stamp: object = "unread"
        self._serials = itertools.count(1)
        self._runtime, self._lock = runtime_paths(), trio.Lock()

    @property
    def path(self) -> str | None:
        """None until there is a file. Removing that does not bring the built-in policy back."""
        self._required = self._required or os.path.lexists(self._file)
        return self._file if self._required else None

    async def current(self) -> Compiled:
        """Raises `Misuse` while the file is broken or missing. It is the same object until the file changes."""
        if stamp_of(self.path) != self._stamp:
            async with self._lock:
                if (stamp := stamp_of(self.path)) != self._stamp:
                    await self._adopt(stamp)
        self.broken = None
        assert self.last is not None
        return self.last

    async def compile(self, text: str) -> Compiled:
        """A draft, as if it were saved. It does not come into force."""
        return await self._compile(text.encode())

    async def _adopt(self, stamp: object) -> None:
        try:
            self.last = await self._compile(read_policy(self.path))
        except Failure as error:
            self.broken = str(error)
            raise
        self._stamp = stamp
        self.secrets.learn(list(self.last.table.secrets))
        for callback in self.on_change:
            callback()

    async def _compile(self, text: bytes | None) -> Compiled:
        order = order_for(text, self._file, self.state, self._runtime)
        sandbox = self.last.table.sandbox if self.last else Sandbox()

        async def answer(request: Look) -> Seen:
            return look(order, request)

        report: object = Failed(reason=f"it took longer than {SECONDS} s")
        async with self.supervisor.worker(Recipe.of_part(sandbox, SECONDS, COMPILER)) as worker:
            with trio.move_on_after(SECONDS):
                report = await converse(worker, order, Compiled | Rejected, answer, _FROM_COMPILER)
        if isinstance(report, Failed):
            raise Failure(f"the policy could not be compiled, so nothing is allowed: {report.reason}")
        if isinstance(report, Rejected):
            raise Misuse(report.reason)
        assert isinstance(report, Compiled)
        return report.model_copy(update={"serial": next(self._serials)})


def stamp_of(path: str | None) -> object:
    try:
        status = None if path is None else os.stat(path)
    except OSError:
        return "missing"
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
