"""One case: a call, and all that its handles will find. Each character of a `Data` string stands for one byte."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.values import Value

WEB, MESSAGE, NOTE = "{web}", "{message}", "{note}"
"""In an argument, these stand for the web stand-in's origin and for ids, which differ between runs."""
MAILBOX, CALENDAR, OWNER = "scratch-mail", "scratch-calendar", "me@example.com"
MAX_ITEMS = 3


def _inside(path: str) -> str:
    """A saved case may come from anyone, and its files are written outside the sandbox."""
    if "\0" in path or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in path.split("/")):
        raise ValueError("a file must have a plain relative path")
    return path


Data = Annotated[str, Field(pattern=r"^[\x00-\xff]*$")]
Few = Field(max_length=MAX_ITEMS)


class Reply(Value):
    status: Annotated[int, Field(ge=200, le=599)] | None = 200
    """With None, the server hangs up."""
    type: Annotated[str, Field(pattern=r"^[ -~]*$")] = ""
    body: Data = ""


class Call(Value):
    tool: str
    arguments: JsonObject = Field(default_factory=dict)
    files: dict[Annotated[str, Field(max_length=1_024), AfterValidator(_inside)], Data] = Field(default_factory=dict)
    replies: tuple[Reply, ...] = ()
    """To its web requests, in turn. The last is repeated."""
    mail: Annotated[tuple[Data, ...], Few] = ()
    events: Annotated[tuple[Data, ...], Few] = ()
    notes: Annotated[tuple[str, ...], Few] = ()
    contacts: Data = ""


def as_data(data: bytes) -> str:
    return data.decode("latin-1")


def as_bytes(data: str) -> bytes:
    return data.encode("latin-1")
