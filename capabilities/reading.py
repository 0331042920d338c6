"""What passes between the kernel and the reader, besides requests for blobs."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Line
from lockgate.capabilities.values import Value


class Show(Value):
    """The reader's order: a front end's command, as JSON. It reports `Done` or `Failed`."""

    kind: Literal["show"] = "show"
    command: str


class Select(Value):
    """Run one of the kernel's queries, by name. Reply: the first `Chunk` of its rows, as JSON."""

    kind: Literal["select"] = "select"
    query: Line
    values: Annotated[tuple[str | Annotated[int, Field(ge=-(2**63), lt=2**63)] | None, ...], Field(max_length=8)]
    unseal: bool = False


class Emit(Value):
    """The next frame is an event, which goes to the front end unread. Reply: `Done`."""

    kind: Literal["emit"] = "emit"
