"""The kernel's end of its link to one gate. A gate that breaks the protocol, or will not stop, is killed."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.link import Act, Fault, Frame, decode_frame, fault_of
from lockgate.capabilities.values import Value
from lockgate.kernel.errors import reason_for
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.spool import Spool
from lockgate.kernel.worker import Worker

MAX_OPEN = 200
SECONDS_TO_STOP = 60

Serve = Callable[[Frame], Awaitable[Value | bytes | None]]


@dataclass
class _Asked:
    serve: Serve | None
    """Answers the requests that the gate makes within this one."""
    replied: trio.Event = field(default_factory=trio.Event)
    reply: Frame | None = None
    serving: dict[int, trio.CancelScope] = field(default_factory=dict)


class Link:
    def __init__(self, worker: Worker, secrets: Secrets) -> None:
        self.worker, self._secrets = worker, secrets
        self._ids = itertools.count(1)
        self._asked: dict[int, _Asked] = {}
        self._sending = trio.StrictFIFOLock()

    async def ask(
        self, message: Value, body: bytes | Spool = b"", within: int = 0, serve: Serve | None = None
    ) -> bytes:
        """When this ends, for whatever reason, so has all that the gate started within it."""
        await trio.lowlevel.checkpoint_if_cancelled()
        id = next(self._ids)
        if isinstance(body, Spool) and len(body) > CHUNK:
            for piece in body:
                await self._send(Frame(Act.PART, id, body=piece))
            body = b""
        asked = self._asked[id] = _Asked(serve)
        try:
            if not self.worker.killed:
                await self._send(Frame(Act.ASK, id, within, message.model_dump_json().encode(), bytes(body)))
                await asked.replied.wait()
        finally:
            with trio.CancelScope(shield=True):
                await self._end(id, asked)
        if asked.reply is None:
            self.worker.kill()
            raise Failure(f"the session's gate {self.worker.offence or 'has died'}, so nothing more was done")
        if asked.reply.act == Act.FAIL:
            raise codec_of(Fault).decode(asked.reply.message).error()
        return asked.reply.message

    async def listen(self) -> None:
        """Until the gate has gone."""
        async with trio.open_nursery() as nursery:
            try:
                while (data := await self.worker.wire.receive()) is not None and not self.worker.killed:
                    await self._take(decode_frame(data), nursery)
            except ProtocolError as error:
                self.worker.kill(f"broke the protocol: {error}")
            finally:
                self.worker.kill()
                for asked in self._asked.values():
                    asked.replied.set()

    async def _take(self, frame: Frame, nursery: trio.Nursery) -> None:
        asked = self._asked.get(frame.id if frame.act in (Act.REPLY, Act.FAIL) else frame.within)
        if asked is None or asked.replied.is_set() or frame.act == Act.PART:
            raise ProtocolError("it spoke of a request that is not open")
        if frame.act == Act.CANCEL:
            asked.serving.get(frame.id, trio.CancelScope()).cancel()
        elif frame.act in (Act.REPLY, Act.FAIL):
            asked.reply = frame
            asked.replied.set()
        elif asked.serve is None or frame.id in asked.serving or len(asked.serving) >= MAX_OPEN:
            raise ProtocolError("it asked out of turn")
        else:
            asked.serving[frame.id] = trio.CancelScope()
            if frame.act == Act.ASK:
                nursery.start_soon(self._answer, asked, asked.serve, frame)
            else:
                await self._answer(asked, asked.serve, frame)

    async def _answer(self, asked: _Asked, serve: Serve, frame: Frame) -> None:
        """Anything but a broken invariant ends only this request."""
        act = Act.FAIL
        reply: Value | bytes | None = Fault(reason="it was interrupted")
        try:
            with asked.serving[frame.id]:
                reply, act = await serve(frame), Act.REPLY
        except ProtocolError as error:
            self.worker.kill(f"broke the protocol: {error}")
        except BaseException as error:
            if isinstance(error, AssertionError) or not isinstance(error, Exception):
                del asked.serving[frame.id]  # or `_end` would wait for ever, and the kernel never stop
                raise
            reply = fault_of(error, self._secrets.strike(reason_for(error)))
        try:
            message = reply.model_dump_json().encode() if isinstance(reply, Value) else reply
            if frame.act != Act.SHOW:
                await self._send(Frame(act, frame.id, 0, message or b""))
        finally:
            del asked.serving[frame.id]

    async def _send(self, frame: Frame) -> None:
        if self.worker.killed or self.worker.wire.send_at_once(frame.encode()):
            return
        with trio.move_on_after(SECONDS_TO_STOP, shield=True):
            async with self._sending:
                await self.worker.wire.send_framed()
                return
        self.worker.kill("stopped listening")

    async def _end(self, id: int, asked: _Asked) -> None:
        """A gate that is interrupted is given time to record that."""
        if not asked.replied.is_set() and not self.worker.killed:
            await self._send(Frame(Act.CANCEL, id))
            with trio.move_on_after(SECONDS_TO_STOP):
                await asked.replied.wait()
            if not asked.replied.is_set():
                self.worker.kill("would not stop")
        del self._asked[id]
        while asked.serving:
            for scope in asked.serving.values():
                scope.cancel()
            await trio.sleep(0.001)
