"""The control channel: every command that a front end can give, and who carries it out."""

import contextlib
import os
import socket
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio

from lockgate.capabilities import control
from lockgate.capabilities.control import Error, Finished, Ready, Recovered
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.values import Value
from lockgate.kernel import reader
from lockgate.kernel.commands import (
    chat_channel,
    explaining,
    forget,
    opening,
    prune,
    relabel,
    restore,
    revoke,
    trying,
    undo,
    working,
)
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import reason_for
from lockgate.kernel.front import Front
from lockgate.kernel.mcp import pinning
from lockgate.kernel.policies import Policies
from lockgate.kernel.programs.watch import recover as recover_programs
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.sessions import Busy
from lockgate.kernel.supervisor import Supervisor
from lockgate.kernel.wire import Wire

COMMANDS: Mapping[type[Value], Callable[[Kernel, Front, Any], Awaitable[None]]] = {
    control.OpenSession: opening.open_session,
    control.ForAgent: working.run,
    control.ForGate: working.in_session,
    control.Exec: working.host,
    control.Answer: working.answer,
    control.AsIfOpened: explaining.as_if_opened,
    control.DecideAgain: explaining.decide_again,
    control.ForReader: reader.show,
    control.RevokeStanding: revoke.revoke_standing,
    control.Unclassify: revoke.unclassify,
    control.Relabel: relabel.relabel,
    control.Forget: forget.forget,
    control.Prune: prune.prune,
    control.PinServer: pinning.pin_server,
    control.Undo: undo.undo,
    control.ShowSetAside: restore.show,
    control.Restore: restore.restore,
    control.Try: trying.attempt,
    control.ChannelRequest: chat_channel.request,
}
FROM_FRONT_END = codec_of(control.Boot, *COMMANDS, most_values=None)


async def serve(channel: socket.socket) -> None:
    async with trio.open_nursery() as background:
        await Control(background).serve(channel)
        background.cancel_scope.cancel()


class Control:
    def __init__(self, background: trio.Nursery) -> None:
        self._background = background
        self._kernel: Kernel | None = None

    async def serve(self, channel: socket.socket) -> None:
        """Until the front end closes the channel, which ends every command."""
        try:
            async with trio.open_nursery() as nursery:
                while True:
                    await trio.lowlevel.wait_readable(channel)
                    data, descriptors, _, _ = socket.recv_fds(channel, 1, 4)
                    if not data:
                        break
                    for descriptor in descriptors:
                        os.set_inheritable(descriptor, False)
                    if descriptors:
                        nursery.start_soon(self._exchange, Wire(socket.socket(fileno=descriptors[0])), descriptors[1:])
                nursery.cancel_scope.cancel()
        finally:
            if self._kernel is not None:
                with trio.CancelScope(shield=True), contextlib.suppress(sqlite3.Error):
                    await self._kernel.stop()

    async def _exchange(self, wire: Wire, streams: list[int]) -> None:
        """Anything but a broken invariant ends only this command."""
        front = Front(wire, streams)
        with contextlib.closing(wire), contextlib.ExitStack() as held:
            for stream in streams:
                held.callback(os.close, stream)
            try:
                if (body := await wire.receive()) is not None:
                    await self._until_closed(front, FROM_FRONT_END.decode(body))
            except AssertionError:
                raise
            except Exception as error:
                reason = reason_for(error) if self._kernel is None else self._kernel.secrets.strike(reason_for(error))
                usage, busy = isinstance(error, Misuse), isinstance(error, Busy)
                await self._tell_recovered(front)
                await front.emit_last(Error(usage=usage, reason=reason, busy=busy))

    async def _until_closed(self, front: Front, command: Value) -> None:
        async def listen() -> None:
            await front.listen()
            nursery.cancel_scope.cancel()

        async with tasks() as nursery:
            nursery.start_soon(listen)
            await self._obey(front, command)
            await self._tell_recovered(front)
            await front.emit(Finished())
            nursery.cancel_scope.cancel()
            return
        await front.emit_last(Finished())

    async def _tell_recovered(self, front: Front) -> None:
        while self._kernel is not None and self._kernel.recovered:
            await front.emit_last(Recovered(found=self._kernel.recovered.pop(0)))

    async def _obey(self, front: Front, command: Value) -> None:
        if isinstance(command, control.Boot) != (self._kernel is None):
            raise ProtocolError("boot is the first command, and only the first")
        if isinstance(command, control.Boot):
            supervisor = Supervisor(self._background)
            policies = Policies(command.policy, command.state, supervisor, Secrets(), command.missing_ok)
            policies.secrets.state = policies.state
            await policies.current()
            kernel = self._kernel = Kernel(policies, self._background)
            kernel.sessions.recover()
            await recover_programs(kernel)
            await reader.narrow_old_answers(kernel)
            forget.sweep(kernel)
            self._background.start_soon(forget.retain, kernel)
            key, own = kernel.store.ledger.public_key, kernel.table.own_addresses
            policy, state = policies.path, kernel.state_path
            await front.emit(Ready(pid=os.getpid(), policy=policy, state=state, ledger_key=key, own_addresses=own))
        elif self._kernel is not None:
            # History can be read under a broken policy. A command that needs one finds that it is broken.
            with contextlib.suppress(Misuse):
                await self._kernel.policies.current()
            async with self._kernel.backgrounds.paused(lambda _: isinstance(command, control.Undo | control.Restore)):
                await COMMANDS[type(command)](self._kernel, front, command)
