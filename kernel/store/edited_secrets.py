"""Secret-looking files that git's history showed, each as a program then left it.

One is still not hidden while it stays so: it holds nothing that was hidden from the program that wrote it.
"""

from lockgate.capabilities.blobs import BlobStore


class EditedSecrets:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def all(self) -> dict[str, str]:
        return {one.name: one.head.decode() for one in self._blobs.list("edited-secret")}

    def put(self, path: str, stamp: str) -> None:
        self._blobs.put("edited-secret", None, path, stamp.encode(), replace=True)
