"""Everything that a front end can ask of the kernel.

Each command travels on a socket of its own, which the front end passes over the control channel.
The kernel answers with events, then `Finished` or `Error`. Closing the socket cancels the command.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.control import Answer as Answer
from lockgate.capabilities.control import Choice as Choice
from lockgate.capabilities.control import Forget as Forget
from lockgate.capabilities.control import Relabel as Relabel
from lockgate.capabilities.control import RevokeStanding as RevokeStanding
from lockgate.capabilities.control import Seconds as Seconds
from lockgate.capabilities.control import Unclassify as Unclassify
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.requests import MAX_RESULT, ToolCall
from lockgate.capabilities.values import Value

MAX_TASK = 100_000


class Boot(Value):
    """The first command, and only the first."""

    kind: Literal["boot"] = "boot"
    policy: str | None
    state: str | None


class OpenSession(Value):
    kind: Literal["open_session"] = "open_session"
    folder: str | None
    """The working folder. None, when resuming, keeps the session's own."""
    grants: Annotated[tuple[str, ...], Field(max_length=256)] | None = None
    seconds: Seconds | None = None
    level: str | None = None
    audience: str | None = None
    resume: str | None = None
    job: Annotated[str, Field(max_length=64)] | None = None
    gateway: bool = False
    """Its calls come from an MCP client, which is then its one model route. Once set, this stays."""
    warm: bool = False
    """A run will follow, so start loading the model's SDK now."""


class Run(Value):
    kind: Literal["run"] = "run"
    session: str
    task: Annotated[str, Field(max_length=MAX_TASK)]
    attachment: Annotated[str, Field(max_length=MAX_RESULT)] | None = None
    attended: bool = False


class Call(Value):
    kind: Literal["call"] = "call"
    session: str
    call: ToolCall
    attended: bool = False


class ListTools(Value):
    kind: Literal["list_tools"] = "list_tools"
    session: str


class ListReach(Value):
    """What each tool could touch in a session opened like this. None is opened."""

    kind: Literal["list_reach"] = "list_reach"
    session: OpenSession


class ListSessions(Value):
    kind: Literal["list_sessions"] = "list_sessions"
    limit: Annotated[int, Field(ge=1, le=10**9)]
    offset: Annotated[int, Field(ge=0, le=10**9)] = 0
    session: str | None = None
    search: Annotated[str, Field(max_length=1_000)] = ""
    status: str | None = None
    level: str | None = None
    stopped: bool = False
    """Only those in which a call was denied or asked about."""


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


class SignLedger(Value):
    kind: Literal["sign_ledger"] = "sign_ledger"


class Look(Value):
    kind: Literal["look"] = "look"


class ListClassified(Value):
    kind: Literal["list_classified"] = "list_classified"


class ListPins(Value):
    """Start each server, and compare it with its pin."""

    kind: Literal["list_pins"] = "list_pins"
    session: str
    server: str | None


class PinServer(Value):
    kind: Literal["pin_server"] = "pin_server"
    session: str
    server: str
    digest: str


class TryPolicy(Value):
    kind: Literal["try_policy"] = "try_policy"
    text: Annotated[str, Field(max_length=1_000_000)]
    last: Annotated[int, Field(ge=0, le=10_000)]


class Undo(Value):
    kind: Literal["undo"] = "undo"
    session: str | None = None
    force: bool = False


class ListSetAside(Value):
    kind: Literal["list_set_aside"] = "list_set_aside"


class ShowSetAside(Value):
    kind: Literal["show_set_aside"] = "show_set_aside"
    id: Annotated[int, Field(ge=0, le=2**62)]


class Restore(Value):
    kind: Literal["restore"] = "restore"
    id: Annotated[int, Field(ge=0, le=2**62)]


class ExplainPast(Value):
    kind: Literal["explain_past"] = "explain_past"
    call: str


class ExplainProposed(Value):
    kind: Literal["explain_proposed"] = "explain_proposed"
    session: OpenSession
    call: ToolCall
    typed: Annotated[str, Field(max_length=MAX_TASK)] = ""


class AskJudge(Value):
    """Measures the judge on a case of the front end's own. It decides nothing."""

    kind: Literal["ask_judge"] = "ask_judge"
    session: str
    case: JsonObject


class Diagnose(Value):
    kind: Literal["diagnose"] = "diagnose"


Command = (
    Boot
    | OpenSession
    | Run
    | Call
    | Answer
    | ListTools
    | ListReach
    | ListSessions
    | ListHeld
    | ListStanding
    | RevokeStanding
    | ReadLedger
    | SignLedger
    | Look
    | Forget
    | ListClassified
    | Unclassify
    | ListPins
    | PinServer
    | TryPolicy
    | Undo
    | ListSetAside
    | ShowSetAside
    | Restore
    | ExplainPast
    | ExplainProposed
    | Relabel
    | AskJudge
    | Diagnose
)
COMMANDS: Codec[Command] = Codec(Annotated[Command, Field(discriminator="kind")])
