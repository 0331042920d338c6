"""The history of a conversation, in terms of no one API. This is a stored format.

Each entry is one line of JSON that carries its version. A line written by any release must stay
readable, so add fields only with defaults, and raise the version for any other change.
"""

from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.requests import Image
from lockgate.capabilities.values import Value


class Text(Value):
    kind: Literal["text"] = "text"
    text: str
    phase: Literal["commentary", "final_answer"] | None = None


class Thinking(Value):
    kind: Literal["thinking"] = "thinking"
    text: str
    signature: str


class RedactedThinking(Value):
    kind: Literal["redacted_thinking"] = "redacted_thinking"
    data: str


class Reasoning(Value):
    """Thinking from an OpenAI-compatible server, which goes back in the field that it came in."""

    kind: Literal["reasoning"] = "reasoning"
    field: Literal["reasoning_content", "reasoning"]
    text: str


class Sealed(Value):
    """Thinking that only its server can read: one of OpenRouter's details, or an item of the Responses API."""

    kind: Literal["sealed"] = "sealed"
    content: JsonObject


class Call(Value):
    kind: Literal["call"] = "call"
    id: str
    tool: str
    arguments: str
    """As the model wrote them, which need not be valid JSON."""
    signature: str | None = None
    """Gemini's, for the thinking that led to it."""


Block = Text | Thinking | RedactedThinking | Reasoning | Sealed | Call


class Task(Value):
    """A message from the person."""

    kind: Literal["task"] = "task"
    text: str
    attachment: str | None = None
    images: tuple[Image, ...] = ()


class Turn(Value):
    """A message from the model."""

    kind: Literal["turn"] = "turn"
    blocks: tuple[Annotated[Block, Field(discriminator="kind")], ...]
    origin: str
    """Stands for the route, model, system prompt and tools to which its thinking is bound."""
    tokens: int | None = None
    """How much of the context was in use after it, where the server said."""

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if isinstance(block, Call)]

    def blocks_for(self, origin: str) -> list[Block]:
        """Thinking goes back only to where it came from."""
        return [block for block in self.blocks if origin == self.origin or isinstance(block, Text | Call)]


class Result(Value):
    call: str
    text: str
    error: bool
    images: tuple[Image, ...] = ()


class Outcomes(Value):
    """Results for some or all of the last turn's calls."""

    kind: Literal["outcomes"] = "outcomes"
    results: tuple[Result, ...]


class Note(Value):
    """A message to the model from the loop."""

    kind: Literal["note"] = "note"
    text: str


class Summary(Value):
    """Stands in for everything before it."""

    kind: Literal["summary"] = "summary"
    text: str
    task: Task
    answered: bool = False
    """The task was finished before the summary was made."""


Entry = Task | Turn | Outcomes | Note | Summary


def images_in(entry: Entry) -> tuple[Image, ...]:
    match entry:
        case Task():
            return entry.images
        case Summary():
            return entry.task.images
        case Outcomes():
            return tuple(image for result in entry.results for image in result.images)
    return ()


class Stored(Value):
    version: Literal[1]
    entry: Annotated[Entry, Field(discriminator="kind")]
