"""Keeps other people's words apart: from the owner's on the way in, and from Lockgate's on the way out.

Each message of Lockgate's own starts with `MARK`, which is escaped in all other text. Each line of the agent's starts
with `BAR`, and is sent as a quotation.
"""

import re

from lockgate.capabilities.hidden import JOINED_OR_HIDDEN
from lockgate.capabilities.links import link_spans
from lockgate.serve.channel.messenger import Line

MARK, BAR = "🔒", "│ "
_LOCKS = "🔒🔓🔐🔏"
_QUOTE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)*> ?")


def split_quotes(text: str) -> tuple[str, str]:
    """The sender's words, and what they quote. As in Markdown, a quotation runs on to the next empty line."""
    own, quoted, inside = list[str](), list[str](), False
    for line in text.split("\n"):
        mark = _QUOTE.match(line)
        inside = mark is not None or (inside and bool(line.strip()))
        (quoted if inside else own).append(line[mark.end() :] if mark else line)
    return "\n".join(own).strip(), "\n".join(quoted).strip()


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def shown(text: str) -> str:
    """Control, direction and invisible characters become escapes, and so does a padlock."""
    text = re.sub(JOINED_OR_HIDDEN, lambda piece: _escape(piece[0]) if piece["hidden"] else piece[0], text)
    return re.sub(f"[{_LOCKS}]", lambda lock: _escape(lock[0]), text)


def inert(text: str) -> str:
    """With no link that a phone would preview, or that a stray tap would open."""
    parts, at = [], 0
    for start, end in link_spans(text):
        parts += [text[at:start], text[start:end].replace(":", "[:]").replace(".", "[.]")]
        at = end
    return "".join(parts) + text[at:]


def heading(text: str) -> Line:
    return Line(text=f"{MARK} {own(text).text}")


def own(text: str) -> Line:
    """One line of Lockgate's, which may name something that the agent chose."""
    return Line(text=inert(shown(text).replace("\n", r"\n")))


def quotation(text: str) -> list[Line]:
    return [Line(text=BAR + inert(line), quoted=True) for line in shown(text).split("\n")]


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()
