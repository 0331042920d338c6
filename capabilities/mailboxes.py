"""What an IMAP driver may ask, besides `Send` and `Receive`. All of it is about the account of its own handle."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Line
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.values import Value

USER_AGENT = "Lockgate"
BLANK = b"~lg~"
"""Stands at each end of what the relay puts in place of a secret, with `_` between them to keep its length."""


class LogIn(Value):
    """Connect and log in, if the gate allows the use of each handle. Reply: `Done`."""

    kind: Literal["log_in"] = "log_in"


class Release(Value):
    """No command is under way, so the session's next driver can have the connection. Reply: `Done`."""

    kind: Literal["release"] = "release"


class SignIds(Value):
    """Make messages' ids, as `ACCOUNT/STEM-CHECK`. Reply: `Chunk`, of a JSON list."""

    kind: Literal["sign_ids"] = "sign_ids"
    stems: Annotated[tuple[Line, ...], Field(max_length=100)]


class KeepUndo(Value):
    """Record changes that are about to be made, by the names to show. With none, withdraw the last. Reply: `Done`."""

    kind: Literal["keep_undo"] = "keep_undo"
    acts: dict[Line, JsonObject]
    creates: bool = False
