"""All that passes between the kernel and a session's gate. The kernel has struck secrets from what it sends."""

from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from lockgate.capabilities.control import SetAside, Status, Usage, Verdict
from lockgate.capabilities.labels import Label
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.programs import Extent
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.reach import Bounds
from lockgate.capabilities.requests import Failed, Returned
from lockgate.capabilities.scopes import Scope
from lockgate.capabilities.stored.record import Record, Remembered
from lockgate.capabilities.values import Value

LAPSED = "The time that this task was granted has run out; resume it with --for to give it more."
PREVIEWED: dict[str, Literal["markdown", "html", "css"]] = {
    **dict.fromkeys((".md", ".markdown", ".mdown", ".mkd", ".mdx", ".rmd", ".qmd"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml", ".xht", ".shtml", ".svg"), "html"),
    ".css": "css",
}
"""The files that can load a remote address as they are opened."""


class Versions(Value):
    """Of all that a verdict is made on. A verdict that names others than the present ones is refused."""

    policy: int
    broken: str | None
    """Why the policy on disk cannot be used. `policy` is then the last that could."""
    record: int
    lapsed: bool
    classified: tuple[int, int | None]
    """How many tools are classified, and the number of the latest."""


# What the kernel asks of a gate.


class Work(Value):
    """Carry out the command in the body. The gate's own requests are made within this one."""

    kind: Literal["work"] = "work"
    session: str
    versions: Versions
    struck: bool
    """The command held a secret."""


class Heard(Value):
    """Answer the agent's request in the body."""

    kind: Literal["heard"] = "heard"
    versions: Versions
    struck: bool
    reads: Label | None = None
    """All that a guest could have read by now."""


class Surveyed(Value):
    scope: Scope | ConnectionScope
    bounds: Bounds
    extent: Extent | None
    """Of the program that the scope runs."""
    stamp: tuple[int, int, int] | None
    """Changes whenever the file that it names does."""
    similar: tuple[str, ...] = ()
    """For a missing path, those with the same letters and digits, if a listing would show them."""
    text: str | None = None


class Use(Value):
    """Rule on one use of a handle, which sends the body. Reply: `Ruled`."""

    kind: Literal["use"] = "use"
    versions: Versions
    scopes: tuple[Surveyed, ...]
    """What is used, then whom it goes to."""
    reads: Label
    secret: bool
    hop: Literal["same", "other"] | None
    sends: bool


class InBackground(Value):
    """A command of the kernel's own: rule on a connection of the background command that this call started."""

    kind: Literal["in_background"] = "in_background"
    tool: str
    arguments: JsonObject
    use: Use


class Writes(Value):
    """Rule on the words of a file, a mail or an event. The body is what is new, then what it replaces."""

    kind: Literal["writes"] = "writes"
    form: Literal["file", "mail", "event"]
    name: str
    label: Label
    size: int = 0
    target: str = ""
    sent: str = ""
    links: tuple[str, ...] = ()
    masked: bool = False
    """What is new holds the mask, which must not take the place of a credential."""
    by_person: bool = False
    """No session wrote what it replaces."""


class Ruled(Value):
    verdict: Verdict
    rule: str
    reason: str
    target: str = ""
    recorded: bool = True


class MayShow(Value):
    """Which of these labels the session's audience may see. The reply's body has a byte for each."""

    kind: Literal["may_show"] = "may_show"
    labels: tuple[Label, ...]


# What a gate asks of the kernel.


class Refresh(Value):
    """Reply: `Versions`."""

    kind: Literal["refresh"] = "refresh"


class GetPolicy(Value):
    """Reply: `Compiled`."""

    kind: Literal["get_policy"] = "get_policy"


class GetSession(Value):
    """Reply: `Opened`."""

    kind: Literal["get_session"] = "get_session"


class Opened(Value):
    version: int
    record: Record
    digest_key: bytes
    utc_offset: int


class Locate(Value):
    """Survey a path as a caller spelled it. Reply: `Surveyed`."""

    kind: Literal["locate"] = "locate"
    name: str
    use: Literal["read", "write", "folder"]


class Survey(Value):
    """Reply: `Surveyed`. `measure` sizes a program's folders for undo, and a file of up to `text_bytes` is read."""

    kind: Literal["survey"] = "survey"
    scope: Scope
    measure: bool = False
    text_bytes: int = 0


class Row(Value):
    kind: Literal["decision", "label", "answer", "standing", "judge", "classified", "run", "plan", "dropped", "report"]
    facts: JsonObject
    detail: str | None


class Commit(Value):
    """Store all of this or none. Reply: the `Versions` after it, or none if `decided_on` is stale."""

    kind: Literal["commit"] = "commit"
    rows: tuple[Row, ...] = ()
    history: SerializeAsAny[Remembered] | None = None
    decided_on: Versions | None = None
    begin: str | None = None
    """The call or run that the last decision or run among the rows lets start."""
    digest: str | None = None
    """Of that call. If the same call is held, it is held no longer."""
    end: tuple[str, str | None] | None = None
    """A run or delegation that has ended with `status`, or else a call that was never started, with a reason."""
    outcome: Status | Literal["ok"] = "interrupted"
    status: Status | None = None
    task: str = ""
    calls: bool = False
    stopped: Literal[-1, 0, 1] = 0


class Emit(Value):
    """Pass the event in the body to the front end."""

    kind: Literal["emit"] = "emit"


class AwaitAnswer(Value):
    """Wait for the person to answer a held call, here or in another front end. Reply: `Answer`."""

    kind: Literal["await_answer"] = "await_answer"
    id: str


class GetNotes(Value):
    kind: Literal["get_notes"] = "get_notes"


class DictatedNotes(Value):
    notes: tuple[tuple[str, str], ...]
    """Each one's id and text, newest first."""


class Source(Value):
    """Where tools come from. As a request, its reply is `Described`."""

    kind: Literal["source"] = "source"
    of: Literal["bundled", "plugin", "server", "guest"]
    name: str


class Discover(Value):
    """Pin those of these servers that have never been used. The reply's body says why each that failed did."""

    kind: Literal["discover"] = "discover"
    servers: tuple[str, ...]


class Start(Value):
    """Give the order in the body to a worker that is lent no handle, and reply with its report."""

    kind: Literal["start"] = "start"
    worker: Literal["agent", "judge", "planner", "screen", "names", "document"]
    screen: str = ""


class Loan(Value):
    parameter: str
    name: str
    scope: Scope


class Perform(Value):
    """Run a call whose intent is on disk, and record its outcome. Reply: `Performed`, unless it is `kept`."""

    kind: Literal["perform"] = "perform"
    call: str
    source: Source
    tool: str
    digest: str
    arguments: JsonObject
    loans: tuple[Loan, ...]
    drop_security_messages: Literal["never", "mail", "any"]
    read_only: tuple[str, ...] = ()
    """Folders that a server may not write during this call."""
    every_use: bool = False
    """The gate rules even on uses that send nothing."""
    dictated: bool = False
    """The note that it keeps is the person's own words. That takes only its writer's level, which no gate lowers."""
    kept: bool = False
    """Its result waits for `Collect`, so that the calls beside it are not decided on what it read."""


class Collect(Value):
    """Reply: `Performed`."""

    kind: Literal["collect"] = "collect"
    call: str


class Performed(Value):
    report: Returned | Failed
    read: Label
    """Of all that the call read."""
    read_own_writing: bool = False
    """Some of that had been written by a session."""
    stopped: tuple[Ruled, ...] = ()
    least: str | None = None
    """The level that the policy gives to all that this tool says."""
    withheld: int = 0
    """Items that are labelled above every route, which the gate is not shown."""
    effects: int = 0
    """Its requests that could have changed or sent something."""


class Delegate(Value):
    """Open a child session with these grants. Within this request the kernel asks for `Work` in it."""

    kind: Literal["delegate"] = "delegate"
    grants: Annotated[tuple[str, ...], Field(max_length=64)] | None
    """None for an errand, which shares its parent's."""
    seconds: Annotated[int, Field(ge=1, le=86_400)]


class GetSpending(Value):
    """Reply: `Spent`."""

    kind: Literal["get_spending"] = "get_spending"


class Spent(Value):
    usage: Usage
    set_aside: tuple[SetAside, ...]


class Replay(Value):
    """A command of the kernel's own: decide a recorded call again. Reply: `Explanation`."""

    kind: Literal["replay"] = "replay"
    detail: JsonObject
    side: Literal["today", "draft"] | None = None
    """In a comparison, the calls come in their order, each under today's policy and then under the draft."""
