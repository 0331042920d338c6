"""The kernel's end of the template from which wardens are forked."""

import contextlib
import socket
from typing import TYPE_CHECKING

import trio

from lockgate.capabilities.policy import Sandbox
from lockgate.kernel.templates import start_template

if TYPE_CHECKING:
    from lockgate.kernel.programs.spares import Spare


class WardenTemplate:
    """It is never killed: it ends once its channel is closed and the last of its programs is gone."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._process, self._socket = start_template("lockgate.sandbox.warden.template", sandbox, [])
        self._socket.setblocking(False)
        self._blank: socket.socket | None = None
        self.spares: dict[str, Spare] = {}
        """By session, oldest first."""

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def take(self) -> socket.socket:
        """The channel to a warden that has had no plan."""
        blank, self._blank = self._blank, None
        return blank or self.fork()

    def replenish(self) -> None:
        with contextlib.suppress(OSError):
            self._blank = self._blank or self.fork()

    def drop_spares(self) -> None:
        while self.spares:
            self.spares.popitem()[1].running.close()

    def close(self) -> None:
        if self._blank is not None:
            self._blank.close()
        self._blank = None
        self.drop_spares()
        self._socket.close()

    async def stop(self) -> None:
        self.close()
        with trio.move_on_after(2):
            while self.alive:
                await trio.sleep(0.005)

    def fork(self) -> socket.socket:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, contextlib.ExitStack() as undo:
            undo.enter_context(ours)
            socket.send_fds(self._socket, [b"warden"], [theirs.fileno()])
            undo.pop_all()
        return ours
