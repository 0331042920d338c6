"""Keeps long pastes apart from what the person typed. In the editor each stands as a short name in brackets."""

import re
from dataclasses import dataclass

from lockgate.wording import count

LONGEST_AS_TYPED = 200
_NAME = r"\[Pasted text #\d+, [\d,]+ \w+\]"


@dataclass(frozen=True)
class Message:
    text: str
    own_words: str | None = None
    """The text with a name in place of each paste, if it has any."""


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def add(self, pasted: str) -> str:
        """What to put in the editor. One short line counts as typed, and so does one word, such as a long URL."""
        text = pasted.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.strip().splitlines()
        if len(text.split()) <= 1 or (len(lines) == 1 and len(text) <= LONGEST_AS_TYPED):
            return text.strip("\n")
        size = count(len(lines), "line") if len(lines) > 1 else count(len(text), "character")
        self._texts[name := f"[Pasted text #{len(self._texts) + 1}, {size}]"] = text
        return name

    def name_ending(self, text: str) -> str:
        return next((name for name in self._texts if text.endswith(name)), "")

    def message(self, edited: str) -> Message:
        whole = re.sub(_NAME, lambda name: self._texts.get(name[0], name[0]), edited)
        return Message(whole, None if whole == edited else edited)
