"""Whether an undeclared tool's results are public, by the hash of its definition."""

import json

from lockgate.capabilities.blobs import BlobStore


class Classifications:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def get(self, definition: str) -> bool | None:
        return next(
            (bool(json.loads(one.head)[1]) for one in self._blobs.list("classification", name=definition)), None
        )

    def put(self, definition: str, tool: str, *, public: bool) -> None:
        self._blobs.put("classification", None, definition, json.dumps([tool, int(public)]).encode())

    def all(self) -> list[tuple[str, str, int]]:
        found = ((one.name, json.loads(one.head)) for one in self._blobs.list("classification"))
        return sorted(((name, tool, public) for name, (tool, public) in found), key=lambda row: row[1])

    def remove(self, definition: str) -> bool:
        return self._blobs.remove("classification", definition)
