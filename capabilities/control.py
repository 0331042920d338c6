"""The commands that the kernel itself carries out, and its own events.

Of a command for a gate or the reader, it knows only the fields that say where that goes. Their events it relays unread.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from lockgate.capabilities.labels import Label, Name
from lockgate.capabilities.values import Value

Verdict = Literal["allow", "ask", "deny"]
Status = Literal["new", "running", "done", "held", "withheld", "failed", "interrupted"]
Choice = Literal["no", "once", "session", "timed", "always", "mine"]
Dropping = Literal["expired", "replaced"]
Prunable = Literal["undo", "transcript"]
Trial = Literal[
    "policy",
    "confinement",
    "worker",
    "program",
    "secret",
    "plugin",
    "screen",
    "imap",
    "smtp",
    "calendar",
    "notes",
    "route",
    "tool",
]
Draft = Annotated[str, Field(max_length=1_000_000)]
Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86_400)]


class Boot(Value):
    """The first command, and only the first."""

    kind: Literal["boot"] = "boot"
    policy: str | None
    state: str | None
    missing_ok: bool = False


class OpenSession(Value):
    kind: Literal["open_session"] = "open_session"
    folder: str | None
    """The working folder. None, when resuming, keeps the session's own."""
    grants: Annotated[tuple[str, ...], Field(max_length=256)] | None = None
    """In their stored form."""
    seconds: Seconds | None = None
    level: str | None = None
    audience: str | None = None
    resume: str | None = None
    job: Annotated[str, Field(max_length=64)] | None = None
    gateway: bool = False
    """Its calls come from an MCP client, which is then its one model route. Once set, this stays."""
    guest: bool = False
    """It is for one program of the person's choice, which gets the shell's confinement and the working folder."""
    warm: bool = False
    """A run will follow, so start loading the model's SDK now."""
    route: Annotated[str, Field(max_length=256)] | None = None


class ForGate(Value):
    model_config = ConfigDict(extra="allow")
    kind: Literal["call", "list_tools", "ask_judge", "give_up", "note_undo"]
    session: str


class ForAgent(Value):
    model_config = ConfigDict(extra="allow")
    kind: Literal["run"]
    session: str
    task: str
    label: Label | None = None
    """Of what the front end hands over with it."""


class Exec(Value):
    """Run a guest: an unmodified agent. Its input, output and error output come with this command's socket."""

    kind: Literal["exec"] = "exec"
    session: str
    argv: Annotated[tuple[str, ...], Field(min_length=1)]
    typed: str
    """The command line as the person gave it, for prompts and the ledger."""
    environment: dict[str, str]
    home: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]
    piped: bool
    """Its input is material that the person did not type."""


class AsIfOpened(Value):
    """For a gate that can only look, at a session that is not opened."""

    model_config = ConfigDict(extra="allow")
    kind: Literal["list_reach", "explain_proposed"]
    session: OpenSession
    draft: Draft | None = None


class ForReader(Value):
    kind: Literal["for_reader"] = "for_reader"
    command: str
    """As JSON."""
    recover: bool = False
    """First settle a dead kernel's work, which a listing would show as under way."""
    sign: bool = False
    """First end the ledger with a checkpoint."""


class Answer(Value):
    """Answers an `Ask` on the socket that carried it, or, as a command, any held call."""

    kind: Literal["answer"] = "answer"
    id: str
    choice: Choice
    seconds: Seconds = 3_600
    """How long a "timed" answer stands."""
    by_client: bool = False
    """It came from a gateway's client, which may or may not have asked the person."""
    why: Dropping | None = None
    """Nobody said no: the call no longer counts."""
    by_channel: bool = False
    """It came from the chat channel."""


class ChannelRequest(Value):
    """One request to the chat channel's server. `sessions` are those whose content it carries."""

    kind: Literal["channel_request"] = "channel_request"
    method: Literal["GET", "POST", "PUT"]
    url: str
    body: str = ""
    sessions: tuple[str, ...] = ()


class DecideAgain(Value):
    """Replay these decisions of the ledger under today's policy, and any draft. Each gets a `Reported`."""

    kind: Literal["decide_again"] = "decide_again"
    rows: tuple[int, ...]
    draft: Draft | None = None


class Try(Value):
    """Try one thing and change nothing, or send a request for `lockgate login`. It gets a `Reported`, or fails."""

    kind: Literal["try"] = "try"
    what: Trial | Literal["login"]
    about: str = ""
    order: str = ""
    """For the worker that is tried."""
    draft: Draft | None = None
    """For the policy, a plugin or a screen: it stands in for the policy."""


class RevokeStanding(Value):
    kind: Literal["revoke_standing"] = "revoke_standing"
    id: str


class Unclassify(Value):
    kind: Literal["unclassify"] = "unclassify"
    definition: str


class Forget(Value):
    kind: Literal["forget"] = "forget"
    session: str


class Prune(Value):
    kind: Literal["prune"] = "prune"
    unused_for: dict[Prunable, Annotated[float, Field(ge=0)]]
    """In seconds. With `show`, nothing is removed."""
    show: bool = False


class Relabel(Value):
    """With nothing to change, it only reports the label."""

    kind: Literal["relabel"] = "relabel"
    path: str
    level: str | None = None
    topics: Annotated[tuple[Name, ...], Field(max_length=16)] | None = None
    trusted: bool | None = None
    reset: bool = False


class PinServer(Value):
    """Start a server, and pin it if it has that digest. With none, report what it says, then its pin if it has one."""

    kind: Literal["pin_server"] = "pin_server"
    session: str
    server: str
    digest: str | None = None


class Undo(Value):
    kind: Literal["undo"] = "undo"
    session: str | None = None
    force: bool = False
    after: int = 0
    """Only what was changed at or after this row of the ledger. With `show`, each file is only `Reported`."""
    show: bool = False


class ShowSetAside(Value):
    kind: Literal["show_set_aside"] = "show_set_aside"
    id: Annotated[int, Field(ge=0, le=2**62)]


class Restore(Value):
    kind: Literal["restore"] = "restore"
    id: Annotated[int, Field(ge=0, le=2**62)]


class Ready(Value):
    event: Literal["ready"] = "ready"
    pid: int
    policy: str | None
    state: str
    ledger_key: str
    """The public key that checks the ledger's checkpoints, in hexadecimal."""
    own_addresses: tuple[str, ...] = ()


class SessionOpened(Value):
    event: Literal["opened"] = "opened"
    session: str
    label: Label


class Reported(Value):
    """The client decodes each part as the one thing that it expects, so no worker's words can pass for a prompt."""

    event: Literal["reported"] = "reported"
    parts: tuple[str, ...]


class ChannelResponse(Value):
    event: Literal["channel_response"] = "channel_response"
    status: int | None
    """None if nothing was sent, because the channel is not cleared for it."""
    body: bytes = b""


class Relabelled(Value):
    event: Literal["relabelled"] = "relabelled"
    path: str
    before: Label
    label: Label


class Notice(Value):
    event: Literal["notice"] = "notice"
    text: str


class Printed(Value):
    """The end of what a plugin printed in one call, for its author. It passes through no gate and to no model."""

    event: Literal["printed"] = "printed"
    text: str


class Turn(Value):
    """A request is about to go to a model. Text that came before it was not the answer."""

    event: Literal["turn"] = "turn"
    route: str
    model: str


class Exited(Value):
    event: Literal["exited"] = "exited"
    status: int
    """A guest's exit status, or minus the signal that ended it."""
    stopped: str | None
    """Why Lockgate stopped it, if it did. It completes "It ..."."""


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


class Recovered(Value):
    """What was found of work that a dead kernel left unfinished. It may come with any command."""

    event: Literal["recovered"] = "recovered"
    found: Notice | SetAside


class Usage(Value):
    turns: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


class Undone(Value):
    event: Literal["undone"] = "undone"
    session: str
    path: str
    outcome: Literal["restored", "removed", "kept"]
    reason: str | None = None
    """Why it was kept as it is."""
    set_aside: int | None = None
    """The item that holds what was there."""


class Pruned(Value):
    event: Literal["pruned"] = "pruned"
    session: str
    what: Prunable
    size: int
    in_use: bool = False


class Finished(Value):
    event: Literal["finished"] = "finished"


class Error(Value):
    event: Literal["error"] = "error"
    usage: bool
    """The policy or the command is wrong, as opposed to something having failed."""
    reason: str
    busy: Annotated[bool, Field(exclude_if=lambda busy: not busy)] = False
