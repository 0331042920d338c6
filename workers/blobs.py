"""The kernel's `BlobStore`, as a worker reaches it. The kernel refuses any kind or session that is not the job's."""

from collections.abc import Sequence

from lockgate.capabilities.blobs import Blob, Found, Get, ListBlobs, Put, Remove, Removed, Stored
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.replies import Chunk, Refused
from lockgate.workers.channel import Channel


class RemoteBlobs:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def put(
        self,
        kind: str,
        session: str | None,
        name: str | None,
        head: bytes = b"",
        body: bytes | None = None,
        *,
        replace: bool = False,
        seconds: float | None = None,
    ) -> int | None:
        with self._channel.lock:
            request = Put(
                of=kind,
                session=session,
                name=name,
                head_size=len(head),
                has_body=body is not None,
                replace=replace,
                seconds=seconds,
                data=self._channel.stage(head + (body or b"")),
            )
            return self._channel.ask(request, Stored).id

    def list(
        self, kind: str, session: str | None = None, name: str | None = None, *, heads: bool = True
    ) -> Sequence[Blob]:
        first = self._channel.ask(ListBlobs(of=kind, session=session, name=name, heads=heads), Chunk)
        return [Blob.model_validate_json(line) for line in b"".join(self._channel.chunks(first)).splitlines()]

    def body(self, kind: str, name: str) -> bytes | None:
        first = self._channel.ask(Get(of=kind, name=name), Found).body
        return None if first is None else b"".join(self._channel.chunks(first))

    def remove(self, kind: str, name: str) -> bool:
        return self._channel.ask(Remove(of=kind, name=name), Removed).existed


def preload() -> None:
    """Build the validators once, in a template."""
    for message in (Blob, Put, Get, ListBlobs, Remove):
        message.model_rebuild()
    for reply in (Stored, Found, Removed):
        codec_of(reply, Refused, most_values=None).build()
