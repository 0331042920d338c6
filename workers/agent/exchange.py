"""One request to a model and its reply, in terms of no one API."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import JsonValue

from lockgate.capabilities.replies import Route
from lockgate.capabilities.requests import Image
from lockgate.capabilities.specs import ToolSpec
from lockgate.workers.agent.entries import Block, Entry, Text, Turn, images_in
from lockgate.workers.agent.images import TOKENS_EACH, without_images

BYTES_PER_TOKEN = 3
"""On the low side, since a guess of too few tokens costs a failed request."""
PLACEHOLDER_KEY = "the-kernel-adds-the-key"
PLACEHOLDER_URL = "http://kernel.invalid"

_OWN_FIELDS = frozenset(
    {
        "model",
        "system",
        "messages",
        "tools",
        "stream",
        "stream_options",
        "max_tokens",
        "max_completion_tokens",
    }
)
_TOOL_FIELDS = frozenset({"tool_choice", "parallel_tool_calls"})

Stop = Literal[
    "end",  # the model has finished
    "calls",  # it has finished, and wants its calls run
    "length",  # the output limit cut it short
    "pause",  # the server wants to be asked again
]
OnText = Callable[[str], None]


@dataclass(frozen=True)
class Prompt:
    system: str
    entries: Sequence[Entry]
    max_tokens: int
    tools: Sequence[ToolSpec] = ()
    cache: bool = False
    """Whether a later prompt will start with this one."""

    def origin(self, route: Route) -> str:
        """A thinking block is bound to its model and to all that came before it."""
        bound = [route.name, route.api, route.model, self._preamble()]
        return hashlib.sha256(json.dumps(bound).encode()).hexdigest()[:16]

    def options(self, route: Route) -> dict[str, JsonValue]:
        """Those of the route's options that can go with this prompt."""
        unfit = _OWN_FIELDS if self.tools else _OWN_FIELDS | _TOOL_FIELDS
        return {name: value for name, value in route.options.items() if name not in unfit}

    def fixed_tokens(self) -> int:
        """An estimate for the system prompt and the tools."""
        return len(self._preamble()) // BYTES_PER_TOKEN

    def tokens(self) -> int:
        """The server's last count, and an estimate for what has been added since."""
        added = 0
        for entry in reversed(self.entries):
            if isinstance(entry, Turn) and entry.tokens:
                return entry.tokens + added
            added += len(without_images(entry).model_dump_json().encode()) // BYTES_PER_TOKEN
            added += len(images_in(entry)) * TOKENS_EACH
        return self.fixed_tokens() + added

    def room(self, route: Route) -> int:
        """The output to ask for, of a server that refuses a prompt and a limit that together are over its context."""
        left = route.context - route.context // 20 - self.tokens()
        return min(self.max_tokens, max(left, route.context // 8, 1))

    @property
    def images(self) -> list[Image]:
        return [image for entry in self.entries for image in images_in(entry)]

    def _preamble(self) -> str:
        return json.dumps([self.system, [[one.name, one.description, one.parameters] for one in self.tools]])


@dataclass(frozen=True)
class Completion:
    blocks: tuple[Block, ...]
    stop: Stop
    tokens: int | None
    """Input and output together, where the server said."""
    prompt_tokens: int | None = None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Text))


class Api(Protocol):
    def ask(self, prompt: Prompt, on_text: OnText) -> Completion:
        """One streamed turn. Raises `Failure`, or the kernel's `Refusal`."""


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def unheard(text: str) -> None:
    """The `OnText` of a turn that the person is not shown."""
