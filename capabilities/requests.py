"""Everything that a worker can say to the kernel.

A worker sends one request and waits for its one reply; any request may be answered with `Refused`.
It ends with one report, which gets no reply.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.blobs import BlobRequest
from lockgate.capabilities.fields import CHUNK as CHUNK
from lockgate.capabilities.fields import Data, Handle, Line
from lockgate.capabilities.frames import MAX_VALUES as MAX_VALUES
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.labels import Name
from lockgate.capabilities.mcp import Connected, McpRequest
from lockgate.capabilities.memory import AddNote, FindNotes, RemoveNote
from lockgate.capabilities.scopes import MAX_PATH, Scope
from lockgate.capabilities.shell import ShellRequest
from lockgate.capabilities.urls import MAX_URL
from lockgate.capabilities.values import Value

MAX_MAIL_BODY = 1_000_000
MAX_STAGED = 64 * 1024 * 1024
MAX_RESULT = 1_000_000
"""Characters in all of a result's items together, or in an answer."""
MAX_ITEMS = 1_000
MAX_FILES = 500
MAX_FOLDERS = 64
MAX_PARTS = 10

Text = Annotated[str, Field(max_length=MAX_RESULT)]
RelativePath = Annotated[str, Field(max_length=MAX_PATH)]
Header = tuple[
    Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")],
    Annotated[str, Field(pattern=r"^[ -~]*$", max_length=4_096)],
]


class Stage(Value):
    """Put bytes in front of the `data` of the next request that has any. Reply: `Done`."""

    kind: Literal["stage"] = "stage"
    data: Data


class Read(Value):
    """Take more of a stream. Reply: `Chunk`."""

    kind: Literal["read"] = "read"
    stream: int
    plain: bool = False
    """Reply in plain bytes and not JSON, whose Base64 costs more than all else in reading a file."""


class Close(Value):
    """Give up a stream before its end. Reply: `Done`."""

    kind: Literal["close"] = "close"
    stream: int


class Narrow(Value):
    """Derive a smaller handle; what is left out stays as it is. Reply: `Narrowed`."""

    kind: Literal["narrow"] = "narrow"
    handle: Handle
    scope: Scope | None = None
    seconds: Annotated[float, Field(ge=0)] | None = None
    uses: Annotated[int, Field(ge=0)] | None = None
    size: Annotated[int, Field(ge=0)] | None = None


class OpenFile(Value):
    """Read a handle's file, or the file at `path` in its folder. Reply: the first `Chunk`."""

    kind: Literal["open_file"] = "open_file"
    handle: Handle
    path: RelativePath = ""
    plain: bool = False
    """As in `Read`."""


class ListFolder(Value):
    """List one folder at `path` in a handle's folder. Reply: `Listing`."""

    kind: Literal["list_folder"] = "list_folder"
    handle: Handle
    path: RelativePath = ""
    part: Annotated[int, Field(ge=0, lt=MAX_PARTS)] = 0
    """Which part of a folder that one listing cannot hold."""


class ListFolders(Value):
    """List small folders in a handle's folder, each as `ListFolder` would. Reply: `Listings`."""

    kind: Literal["list_folders"] = "list_folders"
    handle: Handle
    paths: Annotated[tuple[RelativePath, ...], Field(max_length=MAX_FOLDERS)]


class ReadFiles(Value):
    """Read small files in a handle's folder, each as `OpenFile` would. Reply: `Contents`."""

    kind: Literal["read_files"] = "read_files"
    handle: Handle
    paths: Annotated[tuple[RelativePath, ...], Field(max_length=MAX_FILES)]


class WriteFile(Value):
    """Replace a handle's file atomically, keeping a copy for undo. Reply: `Done`."""

    kind: Literal["write_file"] = "write_file"
    handle: Handle
    data: Data


class Fetch(Value):
    """GET a handle's URL, following the redirects that the gate allows. Reply: the first `Chunk` of the answer."""

    kind: Literal["fetch"] = "fetch"
    handle: Handle


class CallService(Value):
    """One HTTP request to a handle's service; the kernel adds the credential. Reply: `Response`."""

    kind: Literal["call_service"] = "call_service"
    handle: Handle
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
    target: Annotated[str, Field(max_length=MAX_URL)]
    """The path and query, below the service's URL."""
    headers: Annotated[tuple[Header, ...], Field(max_length=32)] = ()
    data: Data = b""


class Drive(Value):
    """Pass a request to the driver of a handle. Reply: the first `Chunk` of its answer."""

    kind: Literal["drive"] = "drive"
    handle: Handle
    others: Annotated[tuple[Handle, ...], Field(max_length=300)] = ()
    """Those that it needs as well, such as its recipients'."""
    data: Data = b""


class Submit(Value):
    """Send a mail, or with a handle for writing save it as a draft. Reply: a `Chunk`, of why no copy was kept."""

    kind: Literal["submit"] = "submit"
    handle: Handle
    recipients: Annotated[tuple[Handle, ...], Field(max_length=300)]
    subject: Line
    body: Annotated[str, Field(max_length=MAX_MAIL_BODY)]
    original: Handle | None = None
    """A handle for replying makes it a reply, and one for reading a forward. Either gives the subject."""
    data: Data = b""
    """The attachments, not encoded, after a line that only the composer reads."""


class ChooseRoute(Value):
    """Ask which model the session's label allows now. Reply: `Route`."""

    kind: Literal["choose_route"] = "choose_route"


class AskModel(Value):
    """Send a JSON request body to a route; the kernel adds URL, headers and key. Reply: `Response`."""

    kind: Literal["ask_model"] = "ask_model"
    route: Name
    data: Data


class ForGate(Value, extra="allow", ser_json_inf_nan="constants"):
    """A request of the agent's, which its gate decodes and answers."""

    kind: Literal["call_tools", "say"]


class Unread(Value, extra="allow", ser_json_inf_nan="constants"):
    """The report of a worker that is lent no handle. Whoever gave its order decodes it."""

    kind: Literal["screened", "named", "judged", "steps", "described", "answered", "document", "probed"]


class Image(Value):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: Annotated[bytes, Field(min_length=1, max_length=3_750_000)]


class Item(Value):
    """One part of a result. `level` and `topics` can only raise the label that the kernel gives it."""

    text: Text
    level: Name | None = None
    topics: Annotated[tuple[Name, ...], Field(max_length=16)] = ()
    readers: Annotated[tuple[Line, ...], Field(max_length=1_000)] | None = None
    authors: Annotated[tuple[Line, ...], Field(max_length=100)] = ()
    images: tuple[Image, ...] = ()


class Returned(Value):
    kind: Literal["returned"] = "returned"
    items: Annotated[tuple[Item, ...], Field(max_length=MAX_ITEMS)]
    dropped: Annotated[int, Field(ge=0, le=10**9)] = 0
    """How many account-security messages were left out."""
    level: Name | None = None
    """It raises the label of all the items."""
    error: bool = False


class Failed(Value):
    """Any job may end with this."""

    kind: Literal["failed"] = "failed"
    reason: Line


Request = (
    Stage
    | Read
    | Close
    | Narrow
    | OpenFile
    | ListFolder
    | ListFolders
    | ReadFiles
    | WriteFile
    | Fetch
    | CallService
    | Drive
    | ChooseRoute
    | AskModel
    | ForGate
    | BlobRequest
    | Submit
    | AddNote
    | FindNotes
    | RemoveNote
    | ShellRequest
    | McpRequest
)
Report = Returned | Connected | Unread | Failed
FROM_WORKER: Codec[Request | Report] = Codec(Annotated[Request | Report, Field(discriminator="kind")], MAX_VALUES)
