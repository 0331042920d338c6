"""Answers a worker's requests for blobs, within the kinds and the session of its job."""

from dataclasses import dataclass
from typing import Protocol

from lockgate.capabilities.blobs import BlobRequest, Found, Get, ListBlobs, Put, Removed, Stored
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.values import Value
from lockgate.kernel.secrets import Secrets
from lockgate.kernel.store.blobs import SEALED, Blobs

MAX_APPENDED = 16 * 1024 * 1024
MAX_APPENDED_IN_ALL = 256 * 1024 * 1024
"""Bytes that one job may append. A blob counts as at least a page."""


class Streams(Protocol):
    def unstage(self, data: bytes) -> bytes: ...

    async def send(self, data: bytes) -> Chunk: ...


@dataclass
class BlobAccess:
    blobs: Blobs
    secrets: Secrets
    session: str | None
    """The job reaches this session's blobs, and those of no session. With None it reaches every session's."""
    read: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    """Kinds that it may read and add to, with no name and a head of at most one byte."""
    write: tuple[str, ...] = ()
    appended: int = 0

    async def answer(self, job: Streams, request: BlobRequest) -> Value:
        """Secrets are struck from all that goes in or out."""
        reads = isinstance(request, Get | ListBlobs) and request.of in self.read + self.append
        adds = isinstance(request, Put) and request.name is None and request.head_size <= 1
        if not (reads or (adds and request.of in self.append) or request.of in self.write):
            raise ProtocolError("those blobs are not part of its job")
        if isinstance(request, ListBlobs):
            only = self.session if request.of in SEALED and request.of != "note" else None
            found = self.blobs.list(request.of, request.session or only, request.name, heads=request.heads)
            own = (blob for blob in found if self._reaches(blob.session))
            struck = (blob.model_copy(update={"head": self.secrets.strike_bytes(blob.head)}) for blob in own)
            return await job.send("\n".join(blob.model_dump_json() for blob in struck).encode())
        named = () if request.name is None else self.blobs.list(request.of, name=request.name, heads=False)
        if not all(self._reaches(blob.session) for blob in named):
            raise ProtocolError("that blob is another session's")
        if isinstance(request, Put):
            return Stored(id=self._put(request, job.unstage(request.data)))
        if isinstance(request, Get):
            body = self.blobs.body(request.of, request.name) if named else None
            return Found(body=None if body is None else await job.send(self.secrets.strike_bytes(body)))
        return Removed(existed=bool(named) and self.blobs.remove(request.of, request.name))

    def _put(self, request: Put, data: bytes) -> int | None:
        if not self._reaches(request.session):
            raise ProtocolError("that blob is another session's")
        head, body = map(self.secrets.strike_bytes, (data[: request.head_size], data[request.head_size :]))
        if request.of in self.append:
            if len(body) > MAX_APPENDED:
                raise Refuse("failed", f"a {request.of} entry may have at most {MAX_APPENDED:,} bytes")
            self.appended += max(len(body), 4_096)
            if self.appended > MAX_APPENDED_IN_ALL:
                reason = f"the run has added {MAX_APPENDED_IN_ALL:,} bytes to its {request.of}; resume it"
                raise Refuse("budget", reason)
        session = request.session or (self.session if request.of in self.append else None)
        blob = request.of, session, request.name, head, body if request.has_body else None
        return self.blobs.put(*blob, replace=request.replace, seconds=request.seconds)

    def _reaches(self, session: str | None) -> bool:
        return self.session is None or session in (None, self.session)
