"""Makes anyone's text safe for a terminal.

Control, escape, direction and invisible characters come out as visible escapes. The few invisible
characters that spell emoji and joined scripts are kept, one at a time, where they can do that.
"""

import re
import unicodedata

from lockgate.capabilities.hidden import HIDDEN, JOINED_OR_HIDDEN

MARK = "▌"
"""Starts each line of progress or of a prompt. It is escaped in any text that shares their screen."""

_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)
_KEYCAP = r"[0-9#*]\ufe0f\u20e3"
_PIECE = rf"{_FLAGS}|{_KEYCAP}|{JOINED_OR_HIDDEN}"
_LAST_CHARACTER = rf"[^{HIDDEN}\n\u20e3][{HIDDEN}\u20e3]*\Z|[{HIDDEN}]\Z"
_LONGEST_CHARACTER = 16


def prose(text: str) -> str:
    """Text that keeps its lines and tabs."""
    return re.sub(_PIECE, _shown, text.replace("\r\n", "\n"))


def unmarked(text: str) -> str:
    return text.replace(MARK, _escape(MARK))


def line(text: str) -> str:
    """Text that stays on one line."""
    return unmarked(prose(text.replace("\r", r"\r").replace("\n", r"\n").replace("\t", r"\t")))


def rows(safe: str, width: int) -> list[str]:
    """One line, cut wherever it fills that many columns."""
    found, used = [""], 0
    for character in safe:
        if used + (needs := columns(character)) > width:
            found, used = [*found, ""], 0
        found[-1], used = found[-1] + character, used + needs
    return found


def columns(safe: str) -> int:
    """At least as many as it takes on a terminal."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in safe)


def settled(text: str) -> tuple[str, str]:
    """Split streamed text before its last character, whose joiners may be still to come."""
    last = re.compile(_LAST_CHARACTER).search(text, max(0, len(text) - _LONGEST_CHARACTER))
    return (text[: last.start()], text[last.start() :]) if last else (text, "")


def _shown(piece: re.Match[str]) -> str:
    return _escape(piece[0]) if piece["hidden"] else piece[0]


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()
