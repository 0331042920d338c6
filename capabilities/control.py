"""The commands that the kernel itself carries out, and their events. It relays all others unread."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.labels import Label, Name
from lockgate.capabilities.values import Value


class RevokeStanding(Value):
    kind: Literal["revoke_standing"] = "revoke_standing"
    id: str


class Unclassify(Value):
    kind: Literal["unclassify"] = "unclassify"
    definition: str


class Forget(Value):
    kind: Literal["forget"] = "forget"
    session: str


class Relabel(Value):
    """With nothing to change, it only reports the label."""

    kind: Literal["relabel"] = "relabel"
    path: str
    level: str | None = None
    topics: Annotated[tuple[Name, ...], Field(max_length=16)] | None = None
    trusted: bool | None = None
    reset: bool = False


class Forgotten(Value):
    event: Literal["forgotten"] = "forgotten"
    session: str


class Relabelled(Value):
    event: Literal["relabelled"] = "relabelled"
    path: str
    before: Label
    label: Label
