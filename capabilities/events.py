"""Everything that the kernel tells a front end. `lockgate run --json` prints these as they are.

Their text may come from a model, a tool or a file's name: show it as text.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.chain import Row
from lockgate.capabilities.control import ChannelResponse as ChannelResponse
from lockgate.capabilities.control import Choice
from lockgate.capabilities.control import Error as Error
from lockgate.capabilities.control import Exited as Exited
from lockgate.capabilities.control import Finished as Finished
from lockgate.capabilities.control import Notice as Notice
from lockgate.capabilities.control import Printed as Printed
from lockgate.capabilities.control import Pruned as Pruned
from lockgate.capabilities.control import Ready as Ready
from lockgate.capabilities.control import Recovered as Recovered
from lockgate.capabilities.control import Relabelled as Relabelled
from lockgate.capabilities.control import Reported as Reported
from lockgate.capabilities.control import SessionOpened as SessionOpened
from lockgate.capabilities.control import SetAside as SetAside
from lockgate.capabilities.control import Status as Status
from lockgate.capabilities.control import Turn as Turn
from lockgate.capabilities.control import Undone as Undone
from lockgate.capabilities.control import Usage as Usage
from lockgate.capabilities.control import Verdict as Verdict
from lockgate.capabilities.control import Withdrawn as Withdrawn
from lockgate.capabilities.diffs import FileChange
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.requests import Image
from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.capabilities.steps import Step
from lockgate.capabilities.values import Value

Deliver = Literal["channel", "mail", "dashboard"]
"""Where the end of a run goes when nobody is watching it."""
SLIPS = ("arguments", "unknown-tool")
"""A call refused under these rules was malformed: the model is told, and nothing was attempted."""


class SessionInfo(Value):
    event: Literal["session"] = "session"
    session: str
    created: str
    updated: str
    status: Status
    label: Label
    task: str
    """The start of the first thing that the person asked."""
    folder: str
    grants: tuple[str, ...] | None
    actor: str = ""
    parent: str | None = None
    calls: int = 0
    stopped: int = 0
    """How many of its calls were denied, refused or never approved. A malformed one does not count."""
    tokens: int = 0
    forgotten: bool = False
    """Its content is gone, and of its label only the level is left."""
    audience: str | None = None
    route: str = ""
    """The model route that the person chose, if any."""
    held: tuple[str, ...] = ()
    """The calls that wait for an answer, its delegates' too."""


class Exchange(Value):
    """One past turn: the start of what the person said, and of the answer that was released."""

    event: Literal["exchange"] = "exchange"
    task: str
    answer: str | None


class Text(Value):
    """Part of the model's text, as it arrives. Only a session whose audience is the owner gets these."""

    event: Literal["text"] = "text"
    text: str


class Plan(Value):
    """The effects that the planner found the person's message to ask for."""

    event: Literal["plan"] = "plan"
    steps: tuple[Step, ...]


class Decision(Value):
    event: Literal["decision"] = "decision"
    call: str
    tool: str
    target: str
    """What the call names: its paths, URLs or recipients."""
    verdict: Verdict
    rule: str
    reason: str
    action: str = ""
    """As in an `Ask`. Empty if the call is malformed, holds a secret, or is allowed and names no message or event."""


class Cover(Value):
    """One effect on one destination: all that a standing answer allows."""

    destination: str
    """`KIND:NAME`, such as `host:example.com`."""
    effect: Literal["fetch", "write", "send"] = "fetch"
    tools: tuple[str, ...] = ()
    """It holds for these alone."""
    only: str | None = None
    """The one path or URL that it holds for. For a person, the shared file or calendar through which they get it."""
    folder: bool = False
    """That path is a folder, in which a program may change anything."""


class Ask(Value):
    """A prompt, written by the session's gate and never by a model."""

    event: Literal["ask"] = "ask"
    id: str
    """The call's own, as in the ledger. If an answer would come to mean something else, it is asked under a new one."""
    session: str
    created: str
    tool: str
    arguments: JsonObject
    """Exactly what the tool would be given."""
    destinations: tuple[str, ...]
    read: tuple[str, ...]
    """The latest sources that the session has read."""
    label: Label
    rule: str
    reason: str
    choices: tuple[Choice, ...]
    client_choices: tuple[Choice, ...] = ()
    """Those with which the policy lets a gateway's client allow it."""
    covers: tuple[Cover, ...] = ()
    """What each choice but "no" and "once" would go on allowing."""
    action: str = ""
    """What the call would do, in plain words. Text between “ and ” is a sender's or the agent's."""
    expires: str | None = None
    task: str | None = None
    """The session whose agent made the call, itself or through a delegate, and can go on after the answer."""
    job: str | None = None
    deliver: Deliver | None = None
    together: tuple["Ask", ...] = ()
    """Later calls of the same model turn that would ask too. Each is asked in its turn, under this id if unchanged."""
    change: FileChange | None = None
    """What `write_file` or `edit_file` would do to its file."""
    policy: str | None = None
    """The digest of the policy that it was asked under. None in a call that was held before prompts said."""
    policy_file: str | None = None


class Rose(Value):
    """The session's label has risen."""

    event: Literal["label"] = "label"
    label: Label
    source: str


class Result(Value):
    """How a call ended. A denial is a result too."""

    event: Literal["result"] = "result"
    call: str
    tool: str
    verdict: Verdict
    """"ask" means that the call is held."""
    rule: str
    reason: str
    text: str
    error: bool
    """The call did not run, or the tool failed."""
    label: Label
    """The session's label, now that it holds this result."""
    held: str | None = None
    images: tuple[Image, ...] = ()
    """Only for a call of the front end's own. Those of an agent's calls go to its model."""


class Outcome(Value):
    """How a run ended."""

    event: Literal["end"] = "end"
    session: str
    status: Status
    label: Label
    answer: str | None
    reason: str | None = None
    """Why there is no answer."""
    held: tuple[str, ...] = ()
    stopped: tuple[Decision, ...] = ()
    """What the gate denied or held, whether or not the model mentions it."""
    usage: Usage = Usage()
    set_aside: tuple[SetAside, ...] = ()


class Report(Value):
    """How a run ended that nobody was watching. The ledger keeps it, under its session's key."""

    event: Literal["report"] = "report"
    id: str
    job: str | None
    resumed: bool
    """The run went on from an earlier one."""
    outcome: Outcome


class Offer(Value):
    event: Literal["tool"] = "tool"
    plugin: str | None
    """None for a bundled tool."""
    spec: ToolSpec


class Place(Value):
    name: str
    label: Label | None = None
    """Of what is read there, where the policy alone settles that."""


class Touch(Value):
    """One of a tool's handles, and all that the grant would let it be cut to."""

    need: Need
    places: tuple[Place, ...]


class ServerReach(Value):
    """What the MCP server behind a tool could touch in any of its calls."""

    effect: str | None
    """The tool's, as the policy declares it."""
    places: tuple[Place, ...]


class ToolReach(Value):
    event: Literal["reach"] = "reach"
    plugin: str | None
    spec: ToolSpec
    offered: bool
    """False if it is disabled, or the grant has nothing for one of the handles that it requires."""
    disabled: str | None
    server: ServerReach | None
    label: Label
    """Of what it says by itself, before it has read anything."""
    touches: tuple[Touch, ...]
    code: tuple[str, ...]
    """What its workers can read without a handle, besides Python and Lockgate's own environment."""


class Standing(Cover):
    """An answer that outlasts its call."""

    event: Literal["standing"] = "standing"
    id: str
    choice: Choice
    level: str
    topics: tuple[str, ...]
    """It holds while the session's label has no higher level and no other topic."""
    session: str | None
    until: float | None
    """Seconds since the epoch."""


class LedgerEntry(Value):
    row: Row
    detail: JsonObject | None


class LedgerPage(Value):
    event: Literal["ledger"] = "ledger"
    entries: tuple[LedgerEntry, ...]


class SetAsideFile(Value):
    """One path of an item that is set aside."""

    event: Literal["set_aside_file"] = "set_aside_file"
    path: str
    kind: Literal["file", "folder", "link", "absent", "lost"]
    """Restoring removes a path that is absent. Of one that is lost, no copy could be kept."""
    mode: int = 0
    text: str = ""
    """A link's target, or a file's first megabyte, with escapes for what is not UTF-8."""
    unshown: int = 0
    """How many bytes come after that."""


class Explanation(Value):
    event: Literal["explanation"] = "explanation"
    session: str | None
    decision: Decision
    """What the call gets under today's policy."""
    policy: str
    mode: str
    label: Label
    """The label that it is decided against."""
    destinations: tuple[str, ...]
    for_judge: bool
    recorded: tuple[Decision, ...] = ()
    """Each decision that was made on a past call, in order."""
    recorded_policy: str | None = None


class Flip(Value):
    """A past call that a draft of the policy would decide otherwise than today's does."""

    event: Literal["flip"] = "flip"
    session: str
    call: str
    time: str
    before: Decision
    after: Decision


class Overview(Value):
    event: Literal["overview"] = "overview"
    rows: int
    held: int
    sessions: int
    forgotten: int = 0


class Classified(Value):
    event: Literal["classified"] = "classified"
    definition: str
    tool: str
    public: bool


class Judgement(Value):
    event: Literal["judgement"] = "judgement"
    allowed: bool


class Finding(Value):
    event: Literal["finding"] = "finding"
    area: str
    name: str
    grade: Literal["ok", "note", "fail"]
    detail: str
    key: str = ""
    """The key of the policy that it is about, such as `rules.0.tool`, if there is one."""


class PinReport(Value):
    event: Literal["pin"] = "pin"
    server: str
    state: Literal["new", "same", "changed", "failed"]
    """It is "new" also until the owner has looked at what a server wrote while it could read files."""
    lines: tuple[str, ...]
    """A unified diff, or why it failed."""
    digest: str


Event = (
    Ready
    | SessionInfo
    | Exchange
    | SessionOpened
    | Text
    | Notice
    | Printed
    | Turn
    | Plan
    | Decision
    | Ask
    | Withdrawn
    | Rose
    | Result
    | Outcome
    | Exited
    | Report
    | Offer
    | ToolReach
    | Standing
    | LedgerPage
    | Undone
    | Pruned
    | SetAside
    | SetAsideFile
    | Recovered
    | Explanation
    | Flip
    | Reported
    | ChannelResponse
    | Overview
    | Classified
    | PinReport
    | Relabelled
    | Judgement
    | Finding
    | Finished
    | Error
)
EVENTS: Codec[Event] = Codec(Annotated[Event, Field(discriminator="event")])
