"""The fuzzer's place in the middle of every channel. It passes frames on, until it takes one channel over."""

import array
import collections
import contextlib
import json
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import trio

from lockgate.capabilities.frames import PIECE
from lockgate.capabilities.link import decode_frame
from lockgate.fuzzing.kernel import tap
from lockgate.fuzzing.kernel.tap import KEEPER, KEEPERS_WARDEN, WARDEN

GATE = "gate.main"
IN_LINES = (KEEPER, KEEPERS_WARDEN)
"""Their frames are lines, with no length before them."""
ORDER = "order"
"""The point at which the kernel has given an order, and the real process has not seen it."""
_USE_A_MODEL = ("converse", "judge", "make_plan")
_NO_MODEL = b'{"kind": "failed", "reason": "the fuzzer has no model"}'


@dataclass
class Takeover:
    process: str
    """A part's module below `lockgate.workers`, the kind of a worker's first order, or a name from `tap`."""
    point: str
    """`ORDER`, or the kind of the message that the real process is about to send."""
    told: bytes = b""
    """The kernel must have said this to it."""
    channel: "Channel | None" = None
    happened: trio.Event = field(default_factory=trio.Event)


def framed(body: bytes) -> bytes:
    return len(body).to_bytes(4, "big") + body


class Channel:
    """Frames are kept whole, with their length. One that is a line comes with any bytes that it announces."""

    def __init__(self, process: str | None, kernel: int, worker: int) -> None:
        self.process = process
        self.order = b""
        """The first frame from the kernel. A spare has had none."""
        self.taken = False
        self.inbox: collections.deque[bytes] = collections.deque()
        """From the kernel, while it is taken."""
        self.held: list[bytes] = []
        """From the real process, meanwhile."""
        self.bend: Callable[[bytes], bytes] | None = None
        """Applied to the real process's next frame."""
        self.deaf = False
        self.ended = trio.Event()
        """The kernel has killed the real process, or closed the channel."""
        self.closed = False
        self.wanted = False
        self.arrived = trio.lowlevel.ParkingLot()
        self.kernel, self.worker = (trio.socket.socket(fileno=one) for one in (kernel, worker))
        self._sending = {self.kernel: trio.Lock(), self.worker: trio.Lock()}

    async def receive(self) -> bytes | None:
        """None once the kernel has closed the channel, or the process is dead and all that was sent has been read."""
        while not self.inbox and not self.closed:
            await self.arrived.park()
        return self.inbox.popleft() if self.inbox else None

    async def send(self, data: bytes, to: trio.socket.SocketType | None = None) -> None:
        """To the kernel, unless told otherwise. A peer that has gone is left to whoever reads."""
        view, to = memoryview(data), to or self.kernel
        with contextlib.suppress(OSError, trio.ClosedResourceError):
            async with self._sending[to]:
                while view:
                    view = view[await to.send(view) :]

    async def pass_on(self, frame: bytes) -> None:
        bend, self.bend = self.bend, None
        await self.send(frame if bend is None else bend(frame))

    async def hand_back(self) -> None:
        """The real process carries on, unaware."""
        while self.inbox or self.held:
            await (self.send(self.inbox.popleft(), self.worker) if self.inbox else self.pass_on(self.held.pop(0)))
        self.taken = False

    def hang_up(self) -> None:
        """As if the process had exited."""
        self.deaf = False
        self.arrived.unpark_all()
        for end in (self.kernel, self.worker):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    async def pass_on_kernels_end(self) -> bool:
        """Whether the real process is still listened to."""
        return False

    async def pass_on_workers_end(self) -> None:
        with contextlib.suppress(OSError):
            self.kernel.shutdown(socket.SHUT_WR)

    def kind_of(self, frame: bytes) -> str:
        try:
            if self.process in IN_LINES:
                return str(json.loads(frame.partition(b"\n")[0])[0][0])
            return str(json.loads(decode_frame(frame[4:]).message if self.process == GATE else frame[4:])["kind"])
        except (ValueError, LookupError, TypeError):
            return ""

    async def frames_from(self, end: trio.socket.SocketType) -> AsyncIterator[list[bytes]]:
        buffer = bytearray()
        with contextlib.suppress(OSError):
            while data := await end.recv(PIECE):
                buffer += data
                frames = []
                while 0 < (size := self._size_of_first(buffer)) <= len(buffer):
                    frames.append(bytes(buffer[:size]))
                    del buffer[:size]
                yield frames

    def _size_of_first(self, buffer: bytearray) -> int:
        if self.process not in IN_LINES:
            return 4 + int.from_bytes(buffer[:4], "big")
        line = buffer.find(b"\n") + 1
        return line and line + int(json.loads(buffer[:line])[1] or 0)


class Packet(bytes):
    """A frame that comes with descriptors."""

    descriptors: Sequence[int] = ()


def with_descriptors(body: bytes, descriptors: Sequence[int]) -> Packet:
    (packet := Packet(body)).descriptors = descriptors
    return packet


def descriptors_of(frame: bytes) -> Sequence[int]:
    return frame.descriptors if isinstance(frame, Packet) else ()


class PacketChannel(Channel):
    """A program's warden's. Each side ends its half apart, and the kernel waits for the warden's end after its own."""

    def __init__(self, process: str | None, kernel: int, worker: int) -> None:
        super().__init__(process, kernel, worker)
        self._unsent: set[int] = set()
        self._released = trio.Event()

    async def send(self, data: bytes, to: trio.socket.SocketType | None = None) -> None:
        """The fuzzer keeps no descriptor that it has passed on, since each would hold a pipe or a lock open."""
        descriptors = descriptors_of(data)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        with contextlib.suppress(OSError, trio.ClosedResourceError):
            if self._unsent.issuperset(descriptors):
                await (to or self.kernel).sendmsg([data], rights)
        self._drop(descriptors)

    async def hand_back(self) -> None:
        await super().hand_back()
        self._released.set()

    def hang_up(self) -> None:
        super().hang_up()
        self._released.set()
        self._drop(self._unsent)

    async def pass_on_kernels_end(self) -> bool:
        self._released.set()
        with contextlib.suppress(OSError):
            self.worker.shutdown(socket.SHUT_WR)
        return True

    async def pass_on_workers_end(self) -> None:
        if self.taken:
            await self._released.wait()
        await super().pass_on_workers_end()

    def kind_of(self, frame: bytes) -> str:
        return str(json.loads(frame)["kind"])

    async def frames_from(self, end: trio.socket.SocketType) -> AsyncIterator[list[bytes]]:
        while True:
            try:
                body, rights, *_ = await end.recvmsg(PIECE, socket.CMSG_SPACE(16), socket.MSG_CMSG_CLOEXEC)
            except ConnectionResetError:  # What was said before it comes next.
                continue
            if not body:
                return
            self._unsent.update(descriptors := [one for *_, data in rights for one in memoryview(data).cast("i")])
            yield [with_descriptors(body, descriptors)]

    def _drop(self, descriptors: Iterable[int]) -> None:
        for one in self._unsent.intersection(descriptors):
            self._unsent.remove(one)
            os.close(one)


class Switchboard:
    def __init__(self, overhear: Callable[[str, bytes], None]) -> None:
        """`overhear` is given all that the kernel says to any process."""
        self.channels: set[Channel] = set()
        self._overhear = overhear
        self._takeover: Takeover | None = None

    def expect(self, takeover: Takeover | None) -> None:
        self._takeover = takeover

    async def serve(self, home: Path, task_status: trio.TaskStatus[None]) -> None:
        with trio.socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            folder = os.open(home, os.O_PATH)
            try:
                await listener.bind(tap.address(folder))
            finally:
                os.close(folder)
            listener.listen()
            async with trio.open_nursery() as nursery:
                task_status.started()
                while True:
                    nursery.start_soon(self._follow_template, (await listener.accept())[0], nursery)

    async def _follow_template(self, template: trio.socket.SocketType, nursery: trio.Nursery) -> None:
        with template:
            while (received := await template.recvmsg(PIECE, socket.CMSG_SPACE(8), socket.MSG_CMSG_CLOEXEC))[0]:
                order, ((_, _, descriptors),) = received[:2]
                part = json.loads(order)["part"] if order.startswith(b"{") else order.decode()
                kind = PacketChannel if part == WARDEN else Channel
                channel = kind(part and part.removeprefix("lockgate.workers."), *memoryview(descriptors).cast("i"))
                nursery.start_soon(self._relay, channel)

    async def _relay(self, channel: Channel) -> None:
        self.channels.add(channel)
        with channel.kernel, channel.worker:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._from_worker, channel)
                await self._from_kernel(channel)
                if not await channel.pass_on_kernels_end():
                    nursery.cancel_scope.cancel()
            channel.hang_up()
        self.channels.remove(channel)
        channel.closed = True
        channel.ended.set()
        channel.arrived.unpark_all()

    async def _from_kernel(self, channel: Channel) -> None:
        async for frames in channel.frames_from(channel.kernel):
            for frame in frames:
                first, channel.order = not channel.order, channel.order or frame
                channel.process = channel.process or channel.kind_of(frame)
                self._overhear(channel.process, frame)
                if (wanted := self._takeover) and wanted.process == channel.process and wanted.told in frame:
                    channel.wanted = True
                    self._take(channel, ORDER)
                if channel.taken:
                    channel.inbox.append(frame)
                elif first and channel.process in _USE_A_MODEL:
                    await channel.send(framed(_NO_MODEL))
                else:
                    await channel.send(frame, channel.worker)
            channel.arrived.unpark_all()
            while channel.deaf and not channel.ended.is_set():
                await channel.arrived.park()

    async def _from_worker(self, channel: Channel) -> None:
        async for frames in channel.frames_from(channel.worker):
            for frame in frames:
                if channel.wanted and self._takeover:
                    self._take(channel, channel.kind_of(frame))
                if channel.taken:
                    channel.held.append(frame)
                else:
                    await channel.pass_on(frame)
        channel.ended.set()
        channel.arrived.unpark_all()
        await channel.pass_on_workers_end()

    def _take(self, channel: Channel, point: str) -> None:
        if (wanted := self._takeover) and (wanted.process, wanted.point) == (channel.process, point):
            wanted.channel, channel.taken, self._takeover = channel, True, None
            wanted.happened.set()
