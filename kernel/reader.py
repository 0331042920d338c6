"""Runs the reader: a fresh confined worker that answers one command about the store, and can change nothing.

Secrets are struck from all content before the reader gets it. Its events go to the front end unread.
"""

import contextlib
import io
import json

from lockgate.capabilities.blobs import BlobRequest, Get, ListBlobs, Put, Remove
from lockgate.capabilities.control import ForReader
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.reading import Emit, Select, Show
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.requests import Failed, Read
from lockgate.capabilities.values import Value
from lockgate.kernel.conversation import converse
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs.watch import recover as recover_programs
from lockgate.kernel.store.access import BlobAccess
from lockgate.kernel.store.queries import select
from lockgate.kernel.supervisor import Recipe

LISTED = ("held", "standing", "classification", "set-aside", "exchange")
_SAYS = codec_of(Select, Emit, Read, Get, ListBlobs, Put, Remove, Done, Failed)


async def show(kernel: Kernel, front: Front, command: ForReader) -> None:
    if command.recover:
        kernel.sessions.recover()
        await recover_programs(kernel)
    if command.sign:
        kernel.store.ledger.sign()
    access = BlobAccess(kernel.store.blobs, kernel.secrets, None, read=LISTED)
    await _run(kernel, "lockgate.workers.reader.commands", access, front, command.command)


async def narrow_old_answers(kernel: Kernel) -> None:
    """The last release's standing answers cover nothing until this succeeds. Each start tries again."""
    if kernel.store.blobs.list("old-standing"):
        access = BlobAccess(kernel.store.blobs, kernel.secrets, None, write=("old-standing", "standing"))
        with contextlib.suppress(Failure):
            await _run(kernel, "lockgate.workers.reader.old_answers", access, None, "")


async def _run(kernel: Kernel, module: str, access: BlobAccess, front: Front | None, command: str) -> None:
    stream = _OneStream()

    async def answer(request: Select | Emit | Read | BlobRequest) -> Value:
        if isinstance(request, Select):
            return await stream.send(json.dumps(select(kernel.store, kernel.secrets, request), default=repr).encode())
        if isinstance(request, Read):
            return stream.next()
        if not isinstance(request, Emit):
            return await access.answer(stream, request)
        if front is None or (event := await worker.wire.receive()) is None:
            raise ProtocolError("there is no event to pass on")
        await front.emit(event)
        return Done()

    async with kernel.supervisor.worker(Recipe.part(kernel.table, module), spare=front is not None) as worker:
        report = await converse(worker, Show(command=command), Done, answer, _SAYS)
    if isinstance(report, Failed):
        raise Failure(f"the history cannot be read: {report.reason}")


class _OneStream:
    """It strikes nothing, so that a ledger row in which a route is named like its key still verifies."""

    def __init__(self) -> None:
        self._unread = io.BytesIO()

    def unstage(self, data: bytes) -> bytes:
        return data

    async def send(self, data: bytes) -> Chunk:
        self._unread = io.BytesIO(data)
        return self.next()

    def next(self) -> Chunk:
        data = self._unread.read(CHUNK)
        return Chunk(stream=0, data=data, last=len(data) < CHUNK)
