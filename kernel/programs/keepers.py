"""The kernel's end of the keepers, and of the two templates from which they and programs' wardens are forked.

A keeper serves one session. It opens nothing itself: its own warden does, within the bounds that each job gives.
"""

import contextlib
import errno
import functools
import os
import socket
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import trio
from pydantic import TypeAdapter

from lockgate.capabilities.guards import Guards
from lockgate.capabilities.policy import Sandbox
from lockgate.kernel.programs.tether import Running, is_silent
from lockgate.kernel.templates import start_template
from lockgate.sandbox.peers import Peer

MAX_KEEPERS = 16
SECONDS_TO_ANSWER = 900
_BREACHES = (ConnectionError, TimeoutError, ValueError, LookupError, TypeError, RecursionError)
_KEEPERS, _WARDENS = "lockgate.workers.keeper.template", "lockgate.sandbox.warden.template"
_FOR_GIT = ("XDG_CONFIG_HOME", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")

Made = TypeVar("Made")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def checked(kind: type[Made], answer: object) -> Made:
    """A keeper's answer, if it has that form."""
    made: Made = _adapter(kind).validate_python(answer, strict=False)
    return made


class Keeper:
    """It starts when it is needed, and again after it has died or been stopped."""

    def __init__(self, fork: Callable[[list[int]], None]) -> None:
        self.lock = trio.Lock()
        self.spare: Running | None = None
        """A process that is confined as the session's last command was, and waits for the next."""
        self.secret_holders: set[str] = set()
        """The files that hold one of the policy's secrets. The keeper is never told which they are."""
        self._fork, self._peers, self._bounds = fork, list[Peer](), dict[str, object]()

    async def work(self, guards: Guards, bounds: dict[str, Any] | None, job: Callable[[Peer, Peer], Made]) -> Made:
        """`job` runs in a thread, and is given the keeper and its warden. A failure is an OSError, and ends both.

        `bounds` has the fields of `Bounds` in `workers/keeper/warden.py`. With None, they stay as they were.
        """
        if bounds is not None:
            closed, identities = (*guards.private, *bounds.get("closed", ())), sorted(guards.identities)
            bounds = bounds | {"closed": closed, "identities": identities, "frozen": guards.code}
        async with self.lock:
            try:
                if not self._peers or not all(is_silent(peer.socket) for peer in self._peers):
                    self._start()
                return await trio.to_thread.run_sync(self._run, bounds, job)
            except Exception as error:
                self.stop()
                if isinstance(error, _BREACHES):
                    raise OSError(errno.EIO, "the keeper of those folders stopped, or broke the protocol") from None
                raise

    def stop(self) -> None:
        for peer in self._peers:
            peer.close()
        self.drop_spare()
        self._peers, self._bounds, self.secret_holders = [], {}, set()

    def drop_spare(self) -> None:
        if self.spare is not None:
            self.spare.close()
        self.spare = None

    def _start(self) -> None:
        self.stop()
        with contextlib.ExitStack() as theirs:
            pairs = [socket.socketpair() for _ in range(2)]
            self._peers = [Peer(ours) for ours, _ in pairs]
            for peer in self._peers:
                peer.socket.settimeout(SECONDS_TO_ANSWER)
            self._fork([theirs.enter_context(end).fileno() for _, end in pairs])

    def _run(self, bounds: dict[str, object] | None, job: Callable[[Peer, Peer], Made]) -> Made:
        warden, keeper = self._peers
        if bounds is not None and bounds != self._bounds:
            warden.ask("bind", bounds)
            self._bounds = bounds
        return job(keeper, warden)


class Keepers:
    def __init__(self, state: str) -> None:
        self.homes = os.path.join(state, "programs")
        self._templates: dict[tuple[str, Sandbox], Any] = {}
        self._keepers: dict[tuple[str, Sandbox], Keeper] = {}

    def of(self, session: str, sandbox: Sandbox) -> Keeper:
        """One that can only read. Past the limit, those that were used longest ago are stopped."""
        keeper = self._keepers.pop((session, sandbox), None) or self.fresh(sandbox, b"read")
        for key in list(self._keepers)[: 1 - MAX_KEEPERS]:
            if not self._keepers[key].lock.locked():
                self._keepers.pop(key).stop()
        return self._keepers.setdefault((session, sandbox), keeper)

    def fresh(self, sandbox: Sandbox, kind: bytes) -> Keeper:
        """Of the kind `read` or `write`. Whoever takes it stops it."""
        return Keeper(functools.partial(self._fork, _KEEPERS, sandbox, kind))

    def warden(self, sandbox: Sandbox, shared: Sequence[int] = ()) -> socket.socket:
        """The channel to a program's warden that has had no plan."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, contextlib.ExitStack() as undo:
            undo.enter_context(ours)
            self._fork(_WARDENS, sandbox, b"warden", [theirs.fileno(), *shared])
            undo.pop_all()
        return ours

    async def stop(self) -> None:
        """A template is never killed: it ends once its channel is closed and the last of its programs is gone."""
        for keeper in self._keepers.values():
            keeper.stop()
        with trio.move_on_after(2):
            for _, channel in self._templates.values():
                channel.close()
            while any(process.poll() is None for process, _ in self._templates.values()):
                await trio.sleep(0.005)

    def warm(self, sandbox: Sandbox) -> None:
        """Start both templates, and wait for neither. A failure is left for the first command to report."""
        with contextlib.suppress(OSError):
            for module in (_KEEPERS, _WARDENS):
                self._template(module, sandbox)

    def _fork(self, module: str, sandbox: Sandbox, kind: bytes, descriptors: list[int]) -> None:
        socket.send_fds(self._template(module, sandbox), [kind], descriptors)

    def _template(self, module: str, sandbox: Sandbox) -> Any:
        if (template := self._templates.get((module, sandbox))) is None or template[0].poll() is not None:
            if template is not None:
                template[1].close()
            named = {"HOME": os.path.expanduser("~")} | {one: os.environ[one] for one in _FOR_GIT if one in os.environ}
            words = [self.homes] if module == _WARDENS else [f"{name}={value}" for name, value in named.items()]
            template = self._templates[module, sandbox] = start_template(module, sandbox, words)
            template[1].setblocking(False)
        return template[1]
