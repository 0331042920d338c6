"""What the kernel keeps for a worker while it works: staged bytes and open streams."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from lockgate.capabilities.failures import Misuse, Refuse
from lockgate.capabilities.handles import HandleRefused
from lockgate.capabilities.replies import Chunk, Done, Refused
from lockgate.capabilities.requests import MAX_STAGED, Close, Read, Stage
from lockgate.capabilities.values import Value
from lockgate.kernel.context import Context
from lockgate.kernel.secrets import Striker
from lockgate.kernel.sources import Source, source_of_bytes
from lockgate.kernel.spool import Spool

MAX_STREAMS = 16
MAX_STAGED_BY_ALL = 4 * MAX_STAGED


@dataclass(frozen=True)
class _Stream:
    source: Source
    striker: Striker
    charge: Callable[[int], None]


class Job:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._staged = Spool()
        self._streams: dict[int, _Stream] = {}
        self._numbers = itertools.count(1)

    def unstage(self, data: bytes) -> bytes:
        return bytes(self.unstage_spool(data))

    def unstage_spool(self, data: bytes) -> Spool:
        whole = Spool(self._staged, data)
        self._drop_staged()
        return whole

    def check_room(self) -> None:
        """Before opening a source, so that `add` cannot fail."""
        if len(self._streams) >= MAX_STREAMS:
            raise Refuse("failed", f"at most {MAX_STREAMS} files or responses may be open at once")

    def add(self, source: Source, charge: Callable[[int], None] = lambda size: None) -> int:
        """Every byte that reaches a worker from outside passes through a stream, which strikes secrets."""
        number = next(self._numbers)
        self._streams[number] = _Stream(source, Striker(self.context.kernel.secrets), charge)
        return number

    async def send(self, data: bytes) -> Chunk:
        """The first chunk of a new stream of these bytes."""
        self.check_room()
        return await self.read(Read(stream=self.add(source_of_bytes(data))))

    async def stage(self, request: Stage) -> Done:
        if len(self._staged) + len(request.data) > MAX_STAGED:
            self._drop_staged()
            raise Refuse("failed", f"at most {MAX_STAGED:,} bytes may be sent at once")
        if self.context.kernel.staged + len(request.data) > MAX_STAGED_BY_ALL:
            self._drop_staged()
            raise Refuse("failed", f"calls are together sending over {MAX_STAGED_BY_ALL:,} bytes; try again")
        self._staged = self._staged or Spool(folder=self.context.kernel.state_path)
        self.context.kernel.staged += len(request.data)
        try:
            self._staged.add(request.data)
        except Refuse:
            self._drop_staged()
            raise
        return Done()

    async def read(self, request: Read) -> Chunk:
        stream = self._streams.get(request.stream)
        if stream is None:
            raise Refuse("failed", "that stream is not open")
        last = True
        try:
            data, ended = await stream.source.read()
            stream.charge(len(data))
            last = ended
            return Chunk(stream=request.stream, data=stream.striker.feed(data, last=last), last=last)
        finally:
            if last:
                await self.close(Close(stream=request.stream))

    async def close(self, request: Close) -> Done:
        if (stream := self._streams.pop(request.stream, None)) is not None:
            with trio.move_on_after(5, shield=True):
                await stream.source.close()
        return Done()

    async def close_all(self) -> None:
        self._drop_staged()
        for number in list(self._streams):
            await self.close(Close(stream=number))

    def _drop_staged(self) -> None:
        self.context.kernel.staged -= len(self._staged)
        self._staged = Spool()


async def replying(
    job: Job, work: Callable[[], Awaitable[Value]], stop: Callable[[str, str], Refuse] | None = None
) -> Value:
    """The reply to a request, which is a refusal if `work` raises one. `stop` records that a handle was refused."""
    try:
        await job.context.refresh()
        return await work()
    except HandleRefused as error:
        reason = f"{str(error).capitalize()}."
        refusal = stop("handle", reason) if stop else Refuse("denied", reason)
    except Misuse as error:
        refusal = Refuse("denied", str(error))
    except Refuse as error:
        refusal = error
    return Refused(cause=refusal.cause, reason=job.context.kernel.secrets.strike(str(refusal)))
