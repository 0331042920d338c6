"""What passes between a gate and the workers that are lent no handle. The kernel strikes secrets, and reads no more."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Line
from lockgate.capabilities.frames import Codec
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.mcp import McpOrder
from lockgate.capabilities.orders import Describe, Invoke
from lockgate.capabilities.requests import MAX_ITEMS, Failed, Image, Text
from lockgate.capabilities.specs import ToolSpec
from lockgate.capabilities.steps import MAX_STEPS, Step
from lockgate.capabilities.values import Value

MAX_CALLS_AT_ONCE = 64
MAX_IMAGES, MAX_IMAGE_BYTES = 20, 8_000_000
"""In one result, and in all the results of one turn."""
MAX_PEOPLE = 256
MAX_ALIASES = 32
"""Contacts named in one message, and addresses of one contact."""

Stage = Literal["input", "result", "arguments", "answer"]


class Screen(Value):
    """Put texts through the plugin's screens for one stage. Ends with `Screened`."""

    kind: Literal["screen"] = "screen"
    stage: Stage
    tool: str | None
    """Whose result or arguments they are."""
    texts: tuple[str, ...]


class MatchNames(Value):
    """Find the contacts whom the person named in `text`. Ends with `Named`."""

    kind: Literal["match_names"] = "match_names"
    text: str
    whole: tuple[str, ...] | None = None
    """Find these names in place of those in `text`. The report has an entry for each, empty if it is in doubt."""
    stream: int = 1
    """The address book, to take with `Read`. It is the job's first."""


class Judge(Value):
    """Put one yes-or-no question to a model. Ends with `Judged`."""

    kind: Literal["judge"] = "judge"
    question: Literal["call", "source"]
    """Whether the person asked for this call, or whether all that this tool returns is public."""
    case: JsonObject


class MakePlan(Value):
    """Ask a model which effects the person's latest message calls for. Ends with `Steps`."""

    kind: Literal["make_plan"] = "make_plan"
    case: JsonObject


class Converse(Value):
    """Run the agent loop on one message from the person. Ends with `Answered`."""

    kind: Literal["converse"] = "converse"
    task: str
    attachment: str | None = None
    """Piped or attached input: material to work on, which the person did not type."""
    briefing: str
    """For the system prompt: the date, the working folder and what is granted."""
    tools: tuple[ToolSpec, ...]
    images: tuple[Image, ...] = ()
    """Attached ones."""
    unattended: bool = False
    job: bool = False
    """It waits minutes for a model that cannot be reached, and repeats no call that a restart cut short."""
    todo: bool = False
    """Also offer the loop's own to-do list."""
    news: str = ""
    """What came of calls that were held."""
    compact: bool = False
    """Only replace the conversation with a summary."""


class TryRoute(Value):
    """Ask the model for one tool call. Ends with `Judged`, which says whether it made one."""

    kind: Literal["try_route"] = "try_route"


class ReadDocument(Value):
    """Read a file that the person attached. Ends with `Document`."""

    kind: Literal["read_document"] = "read_document"
    data: bytes


class Probe(Value):
    """Test the confinement from inside. Ends with `Probed`."""

    kind: Literal["probe"] = "probe"
    canary_file: str
    other_pid: int


class ToolCall(Value):
    tool: Annotated[str, Field(max_length=256)]
    arguments: JsonObject


class CallTools(Value):
    """Put calls through the gate, together where their order cannot matter. Reply: `Results`."""

    kind: Literal["call_tools"] = "call_tools"
    calls: Annotated[tuple[ToolCall, ...], Field(min_length=1, max_length=MAX_CALLS_AT_ONCE)]


class Say(Value):
    """Show the person the model's text as it arrives, or a line of progress. Reply: `Done`."""

    kind: Literal["say"] = "say"
    text: Text
    notice: bool = False


class ToolResult(Value):
    text: str
    error: bool
    images: tuple[Image, ...] = ()


class Results(Value):
    kind: Literal["results"] = "results"
    results: tuple[ToolResult, ...]
    """One for each call, in order."""


class Screened(Value):
    kind: Literal["screened"] = "screened"
    texts: Annotated[tuple[Text | None, ...], Field(max_length=MAX_ITEMS)]
    """One for each text given: as it was, masked, or None if dropped."""
    reason: Line | None = None
    """Why the first that was dropped was, for the person."""


class Named(Value):
    kind: Literal["named"] = "named"
    people: Annotated[
        tuple[Annotated[tuple[Line, ...], Field(max_length=MAX_ALIASES)], ...], Field(max_length=MAX_PEOPLE)
    ]
    """All the addresses of each."""


class Judged(Value):
    kind: Literal["judged"] = "judged"
    yes: bool


class Steps(Value):
    kind: Literal["steps"] = "steps"
    steps: Annotated[tuple[Step, ...], Field(max_length=MAX_STEPS)] | None


class Described(Value):
    kind: Literal["described"] = "described"
    tools: Annotated[tuple[ToolSpec, ...], Field(max_length=256)]


class Answered(Value):
    kind: Literal["answered"] = "answered"
    answer: Text


class Document(Value):
    kind: Literal["document"] = "document"
    text: Text
    images: tuple[Image, ...]


class Check(Value):
    name: Line
    holds: bool
    required: bool
    detail: Line


class Probed(Value):
    kind: Literal["probed"] = "probed"
    checks: Annotated[tuple[Check, ...], Field(max_length=64)]


def images_fit(images: Sequence[Image]) -> bool:
    return len(images) <= MAX_IMAGES and sum(len(image.data) for image in images) <= MAX_IMAGE_BYTES


Order = (
    McpOrder | Describe | Invoke | Screen | MatchNames | Judge | MakePlan | Converse | TryRoute | ReadDocument | Probe
)
ORDERS: Codec[Order] = Codec(Annotated[Order, Field(discriminator="kind")])
Relayed = CallTools | Say | Screened | Named | Judged | Steps | Described | Answered | Document | Probed
RELAYED: Codec[Relayed | Failed] = Codec(Annotated[Relayed | Failed, Field(discriminator="kind")])
