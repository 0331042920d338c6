"""Everything that a front end can ask of the kernel.

Each command travels on a socket of its own, which the front end passes over the control channel.
The kernel answers with events, then `Finished` or `Error`. Closing the socket cancels the command.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.control import Answer as Answer
from lockgate.capabilities.control import Boot as Boot
from lockgate.capabilities.control import ChannelRequest as ChannelRequest
from lockgate.capabilities.control import Choice as Choice
from lockgate.capabilities.control import DecideAgain as DecideAgain
from lockgate.capabilities.control import Exec as Exec
from lockgate.capabilities.control import Forget as Forget
from lockgate.capabilities.control import ForReader as ForReader
from lockgate.capabilities.control import OpenSession as OpenSession
from lockgate.capabilities.control import PinServer as PinServer
from lockgate.capabilities.control import Prune as Prune
from lockgate.capabilities.control import Relabel as Relabel
from lockgate.capabilities.control import Restore as Restore
from lockgate.capabilities.control import RevokeStanding as RevokeStanding
from lockgate.capabilities.control import ShowSetAside as ShowSetAside
from lockgate.capabilities.control import Try as Try
from lockgate.capabilities.control import Unclassify as Unclassify
from lockgate.capabilities.control import Undo as Undo
from lockgate.capabilities.events import Deliver
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.requests import MAX_RESULT
from lockgate.capabilities.settling import MAX_NEWS
from lockgate.capabilities.values import Value

MAX_TASK = 100_000
MAX_DOCUMENT = 11_000_000
"""Encoded, it fits one frame."""


class Run(Value):
    kind: Literal["run"] = "run"
    session: str
    task: Annotated[str, Field(max_length=MAX_TASK)]
    attachment: Annotated[str, Field(max_length=MAX_RESULT)] | None = None
    document: Annotated[bytes, Field(max_length=MAX_DOCUMENT)] | None = None
    """An attached file that a confined worker has yet to read."""
    attended: bool = False
    own_words: Annotated[str, Field(max_length=MAX_TASK)] | None = None
    """The task without what was pasted into it. None if nothing was."""
    compact: bool = False
    """Only replace the conversation with a summary."""
    deliver: Deliver | None = None
    only_for_news: bool = False
    """Do nothing unless a held call has been answered since the agent was last told."""
    news: Annotated[str, Field(max_length=MAX_NEWS)] = ""
    """What came of a call that a delegate left held. The kernel joins its `label` to the session's."""
    label: Label | None = None


class GiveUp(Value):
    """Record a run that could not begin, so that its failure is reported like any other."""

    kind: Literal["give_up"] = "give_up"
    session: str
    task: Annotated[str, Field(max_length=MAX_TASK)]
    reason: str
    deliver: Deliver


class NoteUndo(Value):
    """Have the session's agent told, at its next turn, that the person has undone some of its work."""

    kind: Literal["note_undo"] = "note_undo"
    session: str
    last_turn: bool


class Call(Value):
    kind: Literal["call"] = "call"
    session: str
    call: ToolCall
    attended: bool = False
    output: bool = False
    """Send what a plugin prints, as `Printed`."""


class ListTools(Value):
    kind: Literal["list_tools"] = "list_tools"
    session: str


class ListReach(Value):
    """What each tool could touch in a session opened like this. None is opened."""

    kind: Literal["list_reach"] = "list_reach"
    session: OpenSession
    draft: str | None = None
    """It stands in for the policy."""


class ListSessions(Value):
    """This and the other commands of the reader's travel inside a `ForReader`."""

    kind: Literal["list_sessions"] = "list_sessions"
    limit: Annotated[int, Field(ge=1, le=10**9)]
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0
    session: str | None = None
    search: Annotated[str, Field(max_length=1_000)] = ""
    status: str | None = None
    level: str | None = None
    stopped: bool = False
    """Only those in which a call was denied, refused or never approved."""
    parent: str | None = None


class ListExchanges(Value):
    kind: Literal["list_exchanges"] = "list_exchanges"
    session: str
    last: Annotated[int, Field(ge=1, le=1_000)]


class ListHeld(Value):
    kind: Literal["list_held"] = "list_held"


class ListStanding(Value):
    kind: Literal["list_standing"] = "list_standing"


class ReadLedger(Value):
    kind: Literal["read_ledger"] = "read_ledger"
    session: str | None = None
    last: Annotated[int, Field(ge=1, le=10**9)] | None = None
    before: Annotated[int, Field(ge=1, le=2**62)] | None = None
    detail: bool = False
    of: str | None = None
    """Only rows of this kind."""
    after: Annotated[int, Field(ge=0, le=2**62)] | None = None


class ListDecisions(Value):
    """The rows of the calls that start with `call`, with their details. With none, the `last` rows of any call."""

    kind: Literal["list_decisions"] = "list_decisions"
    call: str | None = None
    last: Annotated[int, Field(ge=0, le=10_000)] = 0


class SignLedger(Value):
    kind: Literal["sign_ledger"] = "sign_ledger"


class Look(Value):
    kind: Literal["look"] = "look"


class ListClassified(Value):
    kind: Literal["list_classified"] = "list_classified"


class ListSetAside(Value):
    kind: Literal["list_set_aside"] = "list_set_aside"


class ExplainProposed(Value):
    kind: Literal["explain_proposed"] = "explain_proposed"
    session: OpenSession
    draft: str | None = None
    call: ToolCall
    typed: Annotated[str, Field(max_length=MAX_TASK)] = ""


class AskJudge(Value):
    """Measures the judge on a case of the front end's own. It decides nothing."""

    kind: Literal["ask_judge"] = "ask_judge"
    session: str
    case: JsonObject


Command = (
    Boot
    | OpenSession
    | Run
    | GiveUp
    | NoteUndo
    | Call
    | Exec
    | Answer
    | ListTools
    | ListReach
    | RevokeStanding
    | ForReader
    | Forget
    | Prune
    | Unclassify
    | PinServer
    | DecideAgain
    | Undo
    | ShowSetAside
    | Restore
    | ExplainProposed
    | Relabel
    | AskJudge
    | Try
    | ChannelRequest
)
COMMANDS: Codec[Command] = Codec(Annotated[Command, Field(discriminator="kind")])
