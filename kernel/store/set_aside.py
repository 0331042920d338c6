"""What Lockgate removed, replaced or did not let in, as numbered items under the key of their session."""

from lockgate.capabilities.blobs import BlobStore


class SetAsideItems:
    """An item has a short summary, which a listing reads, and a body. No number is ever used twice."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def add(self, session: str, _vault: object, summary: bytes, body: bytes) -> int:
        return self._blobs.put("set-aside", session, None, summary, body) or 0
