"""The paths that git's included settings have been seen to name.

A checkout can take such a setting away, and another bring it back, so what it named must stay guarded in between.
"""

import json
from collections.abc import Iterable

from lockgate.capabilities.blobs import BlobStore

_KIND = "included-path-1"


class IncludedPaths:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def all(self) -> frozenset[tuple[str, ...]]:
        return frozenset(tuple(json.loads(one.name)) for one in self._blobs.list(_KIND))

    def add(self, found: Iterable[tuple[str, ...]]) -> None:
        for one in found:
            self._blobs.put(_KIND, None, json.dumps(one))
