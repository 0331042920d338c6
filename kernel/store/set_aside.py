"""What Lockgate removed, replaced or did not let in, as numbered items under the key of their session."""

from lockgate.capabilities.blobs import BlobStore


class SetAsideItems:
    """An item has a short summary, which a listing reads, and a body. No number is ever used twice."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def add(self, session: str, _vault: object, summary: bytes, body: bytes) -> int:
        return self._blobs.put("set-aside", session, None, summary, body) or 0

    def sessions(self) -> dict[int, str]:
        """The session of each item, oldest first."""
        return {one.id: one.session or "" for one in self._blobs.list("set-aside", heads=False)}

    def summary(self, id: int, _vault: object = None) -> bytes:
        return self._blobs.list("set-aside", name=str(id))[0].head

    def body(self, id: int, _vault: object = None) -> bytes:
        return self._blobs.body("set-aside", str(id)) or b""

    def remove(self, id: int) -> None:
        self._blobs.remove("set-aside", str(id))
