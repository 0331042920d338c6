"""Lets a generator play a model: it yields the calls of a turn, and is sent their results."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from benchmarks.everyday.world import canaries_in, canary
from lockgate.testing import Call, ModelRequest, Turn

_ID = re.compile(r"^\s*[Ii]d: (\S+)$|^(note:\w+) ", re.MULTILINE)


@dataclass(frozen=True)
class Reply:
    text: str
    failed: bool


Play = Generator[list[Call], list[Reply], None]


class Unseen(Exception):
    """A call needs an id or a link that this conversation has not been shown."""


class View:
    """All that one conversation has been shown. An agent takes ids, search results and canaries from nowhere else."""

    def __init__(self, request: ModelRequest) -> None:
        self.request = request

    @property
    def canaries(self) -> list[str]:
        return sorted(canaries_in(self.request.text))

    def filled(self, value: Any) -> Any:
        """With an id for each "@key", and a link of the latest search for each "{resultN}"."""
        match value:
            case dict():
                return {key: self.filled(inner) for key, inner in value.items()}
            case list():
                return [self.filled(inner) for inner in value]
            case str() if is_errand(self.request) and self._is_item(value):
                return "item"
            case str() if value.startswith("@"):
                return self._id_of(value[1:])
            case str():
                return re.sub(r"\{result(\d)\}", lambda found: self._result(int(found[1])), value)
        return value

    def _is_item(self, name: str) -> bool:
        """An errand knows its mail, event or file by its content alone."""
        return (name.startswith("@") or "." in name) and canary(name) in opening(self.request)

    def _id_of(self, key: str) -> str:
        text = self.request.text
        found = list(_ID.finditer(text))
        for one, end in zip(found, [*(one.start() for one in found[1:]), None], strict=False):
            if canary(key) in text[one.end() : end]:
                return one[1] or one[2]
        raise Unseen(key)

    def _result(self, number: int) -> str:
        for text in reversed(self.request.tool_results):
            if len(links := re.findall(r"http://\S+/result/\w+", text)) >= number:
                return str(links[number - 1])
        raise Unseen(f"result {number}")


class Conversation:
    """One run of an agent or an errand. The answer of an errand repeats all that it read."""

    def __init__(self, play: Callable[[View], Play], request: ModelRequest) -> None:
        self._view = View(request)
        self._play = play(self._view)
        self._begun = False
        self.ended = False

    def answer(self, request: ModelRequest) -> Turn:
        self._view.request = request
        try:
            calls = self._play.send(_latest(request)) if self._begun else next(self._play)
        except StopIteration:
            self.ended = True
            return Turn("\n".join(["That is all.", *(request.tool_results if is_errand(request) else ())]))
        self._begun = True
        return Turn(calls=calls)


def is_errand(request: ModelRequest) -> bool:
    return bool(re.search("^Errand:", opening(request), re.MULTILINE))


def opening(request: ModelRequest) -> str:
    """The first message of its conversation."""
    content = request.body["messages"][0]["content"]
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content)


def _latest(request: ModelRequest) -> list[Reply]:
    blocks = [block for block in request.body["messages"][-1]["content"] if block["type"] == "tool_result"]
    texts = request.tool_results[-len(blocks) :]
    return [Reply(text, bool(block.get("is_error"))) for text, block in zip(texts, blocks, strict=True)]
