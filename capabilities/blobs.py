"""Blobs: all that is stored, besides the ledger, the sessions and the labels of files.

A blob has a kind, a name that is unique in that kind, and perhaps a session, with which it is forgotten. A listing
gives its head, and its body is read apart. The kernel seals both as the kind requires.
"""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from pydantic import Field

from lockgate.capabilities.fields import Data, Line
from lockgate.capabilities.replies import Chunk
from lockgate.capabilities.values import Value


class Blob(Value):
    id: int
    """Each kind counts from 1, and never uses a number twice."""
    session: str | None
    name: str
    head: bytes
    seconds: float | None
    """Until it expires."""


class BlobStore(Protocol):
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
        """Its number, which is also its name if it is given none.

        If the name is taken, nothing is stored and this is None, unless `replace` is set. That keeps the number.
        """

    def list(
        self, kind: str, session: str | None = None, name: str | None = None, *, heads: bool = True
    ) -> Sequence[Blob]:
        """Oldest first. Without `heads` they are empty, and no key is needed."""

    def body(self, kind: str, name: str) -> bytes | None:
        """None if there is no such blob, or it has no body."""

    def remove(self, kind: str, name: str) -> bool:
        """Of all who try, in any process, only one is told True."""


class Put(Value):
    """Store a blob. `data` is its head, then its body. Reply: `Stored`."""

    kind: Literal["put"] = "put"
    of: Line
    session: Line | None = None
    name: Line | None = None
    head_size: Annotated[int, Field(ge=0)] = 0
    has_body: bool = True
    replace: bool = False
    seconds: float | None = None
    data: Data


class Get(Value):
    """Read a blob's body. Reply: `Found`."""

    kind: Literal["get"] = "get"
    of: Line
    name: Line


class ListBlobs(Value):
    """List blobs, one `Blob` to a line. Reply: the first `Chunk`."""

    kind: Literal["list_blobs"] = "list_blobs"
    of: Line
    session: Line | None = None
    name: Line | None = None
    heads: bool = True


class Remove(Value):
    """Remove a blob. Reply: `Removed`."""

    kind: Literal["remove"] = "remove"
    of: Line
    name: Line


class Stored(Value):
    kind: Literal["stored"] = "stored"
    id: int | None


class Found(Value):
    kind: Literal["found"] = "found"
    body: Chunk | None


class Removed(Value):
    kind: Literal["removed"] = "removed"
    existed: bool


BlobRequest = Put | Get | ListBlobs | Remove
