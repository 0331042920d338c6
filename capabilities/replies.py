"""Everything that the kernel can reply to a worker's request."""

import struct
from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.memory import Recalled
from lockgate.capabilities.shell import ShellReply
from lockgate.capabilities.values import Value

Cause = Literal[
    "denied",  # by the handle or the gate
    "missing",  # there is no such file
    "failed",  # it was allowed and did not work; trying again will not help
    "unreachable",  # the network failed; trying again may help
    "rerouted",  # the label has outgrown that route, so choose again
    "budget",  # the run's turns, tokens or time are spent
]


class Refused(Value):
    kind: Literal["refused"] = "refused"
    cause: Cause
    reason: str


class Done(Value):
    kind: Literal["done"] = "done"


class Narrowed(Value):
    kind: Literal["narrowed"] = "narrowed"
    handle: str


class Chunk(Value):
    """Part of a stream, perhaps empty. After the last, or a refusal, the stream is closed."""

    kind: Literal["chunk"] = "chunk"
    stream: int
    data: bytes
    last: bool


class Contents(Value):
    kind: Literal["contents"] = "contents"
    files: tuple[bytes | None, ...]
    """None for one that has to be opened by itself, which gives it or says why not."""


class Listing(Value):
    kind: Literal["listing"] = "listing"
    entries: tuple[tuple[str, Literal["file", "folder", "other"], int], ...]
    """Name, type and size, sorted by name. A link is "other": a folder handle never follows one."""
    hidden: int
    """How many entries were passed over as secret-looking, protected or labelled too high."""
    cut: bool
    """Whether the folder has a further part."""


class Listings(Value):
    kind: Literal["listings"] = "listings"
    folders: tuple[Listing | None, ...]
    """None for one that has to be listed by itself."""


class Response(Value):
    """The head of an HTTP response. Its body, already decompressed, is the stream."""

    kind: Literal["response"] = "response"
    url: str
    status: int
    headers: tuple[tuple[str, str], ...]
    """Names are in lower case."""
    stream: int


class Route(Value):
    kind: Literal["route"] = "route"
    name: str
    api: ModelApi
    model: str
    max_tokens: int
    """The most output to ask for in one turn."""
    context: int
    """The model's window, in tokens."""
    options: JsonObject
    """Further top-level fields of the request body, from the policy, such as `thinking`."""
    self_hosted: bool = False


class FromGate(Value, extra="allow"):
    """A gate's reply to its agent."""

    kind: Literal["results", "done"]


Reply = Refused | Done | Narrowed | Chunk | Contents | Listing | Listings | Response | Route | Recalled | ShellReply
PLAIN_CHUNK = struct.Struct("!xQ?")
"""Starts a `Chunk` in plain bytes: a NUL, which starts no JSON, and then `stream` and `last`. The data follows."""
REPLIES: Codec[Reply] = Codec(Annotated[Reply, Field(discriminator="kind")])
