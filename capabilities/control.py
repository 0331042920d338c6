"""The commands that the kernel itself carries out, and their events. It relays all others unread."""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.labels import Label, Name
from lockgate.capabilities.values import Value

Verdict = Literal["allow", "ask", "deny"]
Status = Literal["new", "running", "done", "held", "withheld", "failed", "interrupted"]
Choice = Literal["no", "once", "session", "timed", "always", "mine"]
Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86_400)]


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


class Answer(Value):
    """Answers an `Ask` on the socket that carried it, or, as a command, any held call."""

    kind: Literal["answer"] = "answer"
    id: str
    choice: Choice
    seconds: Seconds = 3_600
    """How long a "timed" answer stands."""


class Notice(Value):
    event: Literal["notice"] = "notice"
    text: str


class Turn(Value):
    """A request is about to go to a model. Text that came before it was not the answer."""

    event: Literal["turn"] = "turn"
    route: str
    model: str


class Withdrawn(Value):
    """A prompt was answered somewhere else."""

    event: Literal["withdrawn"] = "withdrawn"
    id: str


class SetAside(Value):
    """Something that Lockgate removed, replaced or did not let in. `lockgate restore ID` puts it back."""

    event: Literal["set_aside"] = "set_aside"
    id: int
    session: str
    call: str
    created: str
    paths: tuple[str, ...]
    """The first few. None, for any audience but the owner."""
    count: int
    """How many paths there are to name."""
    reason: str
    """It completes "Set aside the change to PATH, because ..."."""
    label: Label


class Usage(Value):
    turns: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
