"""Notices that a server has read only part of a prompt.

Ollama keeps a window of its own, whatever the route says, and silently drops the oldest messages: the task first.
The only sign is its count of tokens. Hosted providers refuse such a request instead, and are not checked.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from lockgate.capabilities.replies import Route
from lockgate.workers.agent import prompts
from lockgate.workers.agent.entries import Entry, Outcomes, Turn
from lockgate.workers.agent.exchange import Prompt
from lockgate.workers.agent.failures import Failure, named

SMALLEST_WINDOW = 1_024
"""A lower count is no server's window. Some count only what they had not cached."""
_FEWEST_TOKENS_FOR_A_WORD = 0.8
_WORD = re.compile(r"[^\W\d_]{1,16}|\d{1,3}")


class TruncationCheck:
    def __init__(self) -> None:
        self._last: tuple[object, int, int] | None = None
        """The last prompt's task, its words and its tokens."""
        self._counted: tuple[Sequence[Entry], int] = (), 0
        """The last prompt's entries and their words, so that each is counted once."""

    def check(self, route: Route, prompt: Prompt, counted: int | None) -> None:
        if not route.self_hosted or counted is None or counted < SMALLEST_WINDOW:
            return
        earlier, words = self._counted if prompt.entries[: len(self._counted[0])] == self._counted[0] else ((), 0)
        self._counted = prompt.entries, (words := words + _words(_texts(prompt.entries[len(earlier) :])))
        words += _words([prompt.system, *(tool.description for tool in prompt.tools)])
        least = words * _FEWEST_TOKENS_FOR_A_WORD
        # Within one task a prompt only grows. At the next, a chat template may leave out earlier thinking.
        task = (route, prompt.system, [one for one in prompt.entries if not isinstance(one, Turn | Outcomes)])
        if self._last is not None and self._last[0] == task and self._last[2] != counted:
            least = max(least, self._last[2] + (words - self._last[1]) * _FEWEST_TOKENS_FOR_A_WORD)
        self._last = task, words, counted
        if counted < min(least, route.context * 3 // 4):
            raise Failure(
                f"{named(route)} read only {counted:,} tokens of a prompt of more than {int(least):,}, so it may not "
                f"have seen the task. Give its server a context of {route.context:,} (for Ollama, start it with "
                f"OLLAMA_CONTEXT_LENGTH={route.context}), or set the route's `context` to what the server has"
            )


def _words(texts: Iterable[str]) -> int:
    return sum(len(_WORD.findall(text)) for text in texts)


def _texts(entries: Sequence[Entry]) -> Iterator[str]:
    """Only what every chat template keeps."""
    for entry in entries:
        if isinstance(entry, Turn):
            # A template may drop thinking that a server left in the text, and the text beside a call.
            yield "" if entry.calls else entry.text.rpartition("</think>")[2]
        elif isinstance(entry, Outcomes):
            yield from (result.text for result in entry.results)
        else:
            yield prompts.user_text(entry)
