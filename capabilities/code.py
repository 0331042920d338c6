"""Finds the parts of Markdown that every CommonMark renderer shows as code. Anything in doubt is prose.

A fence counts once it has closed, and a span if it closes on its own line. Renderers may disagree where a backtick
follows raw HTML, an open link or a stray backtick, and where a fence is quoted or oddly indented. Nothing is code from
there until all readings must agree again, which may be never. Time is linear in the text.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from lockgate.capabilities.links import link_start

_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
_MAY_OPEN_CODE = re.compile(r"[`~]")
_MARKERS = r"(?>(?:[ >]|[*+:-] |\d{1,9}[.)] |\[\^[^\]]*+\]:)*)"
_FENCE = re.compile(rf"({_MARKERS})(`{{3,}}+(?!.*`)|~{{3,}}+)(.*)")
_ITEM = re.compile(r"( *+)([*+-]|\d{1,9}[.)]) {1,4}+(?=[^\s|]*?[^\W\d])(?![^|]*+\|)")
_DRAWN = re.compile(
    r"\s*+(?:\{|(?:mermaid|math|vega|plantuml|puml|dot|graphviz|dataview|dataviewjs|geojson|topojson|ad)\b)", re.I
)
"""Fences whose content some viewers draw or run."""
_RAW_BLOCK = re.compile(rf"{_MARKERS}(?=<(?!https?://)[a-z/!?]|\$\$)", re.IGNORECASE)
_RAW_ENDS = (("<!--", "-->"), ("<?", "?>"), ("<![", "]]>"), ("<!", ">"), ("$$", "$$"), ("<pre", "</pre>"))
_RAW_TEXT = re.compile(r"<(?:\w++:)?(?:script|style|textarea)", re.IGNORECASE)
TAG = r"""</?[a-z][\w:-]*+(?>(?:\s++[\w:-]++(?>(?:\s*+=\s*+(?:"[^"<`]*+"|'[^'<`]*+'|[^\s"'=<>`]++))?))*)\s*+/?>"""
"""A tag that every parser ends at the same place."""
_WHOLE_TAGS = re.compile(rf"(?>(?:[^<]++|{TAG}|<(?![a-z/]))*)", re.IGNORECASE | re.ASCII)
_CLOSED = re.compile(rf"""{TAG}|<\w++:[^\s<>`]*+>|(?<=[\].:])\([^\s()<"'\\]*+\)""", re.IGNORECASE | re.ASCII)
# A dot or a colon may be given brackets when a link is defanged.
_LEFT_OPEN = re.compile(r"<(?!\s)|[\].:]\(|\]:")
_BACKTICKS = re.compile(r"`++")


class Piece(NamedTuple):
    text: str
    is_code: bool


@dataclass
class _Fence:
    indent: int
    marker: str
    is_code: bool
    lines: list[str]


def pieces_of(markdown: str) -> list[Piece]:
    scanner = CodeScanner()
    return scanner.feed(markdown) + scanner.close()


class CodeScanner:
    """Takes text as it arrives. Which characters are code does not depend on where it was cut."""

    def __init__(self) -> None:
        self._line: list[str] = []
        self._given = 0
        """How much of this line has already been returned as prose."""
        self._holding = False
        self._first = True
        self._lost = False
        self._fence: _Fence | None = None
        self._maybe_fenced = False
        """A fence may be open in a list or a quote, which the next line at the margin ends."""
        self._item = 0
        """The column at which the innermost list item's content starts, if that is certain."""
        self._raw: list[str] = []
        self._raw_ends: set[str] = set()
        self._paragraph: _Paragraph | None = None

    def feed(self, text: str) -> list[Piece]:
        pieces = []
        for part in _LINE.findall(text):
            self._line.append(part)
            if part.endswith("\n"):
                pieces += self._end_line()
            elif self._fence is None and not self._holding:
                self._holding = not self._lost and _MAY_OPEN_CODE.search(part) is not None
                if not self._holding:
                    self._given += len(part)
                    pieces.append(Piece(part, False))
        return pieces

    def close(self) -> list[Piece]:
        return self._end_line() + self._lose()

    def _end_line(self) -> list[Piece]:
        line, given = "".join(self._line), self._given
        self._line, self._given, self._holding = [], 0, False
        body = line.removesuffix("\n").removesuffix("\r").expandtabs(4)
        if self._lost or "\r" in body or body.startswith("\ufeff"):
            return [*self._lose(), Piece(line[given:], False)]
        if self._fence is not None:
            return self._in_fence(self._fence, line, body)
        first, *rest = self._outside(line, body)
        self._first = False
        return [Piece(first.text[given:], False), *rest]

    def _lose(self) -> list[Piece]:
        fence, self._fence, self._lost = self._fence, None, True
        return [] if fence is None else [Piece("".join(fence.lines), False)]

    def _in_fence(self, fence: _Fence, line: str, body: str) -> list[Piece]:
        fence.lines.append(line)
        content, indent = body.strip(" "), _indent(body)
        if content and indent < fence.indent:
            return self._lose()
        if indent >= fence.indent + 4 or not content.startswith(fence.marker):
            return []
        if (after := content.lstrip(fence.marker[0])).strip():
            return []
        if after or (fence.indent and indent != fence.indent):
            return self._lose()
        self._fence = None
        return [Piece("".join(fence.lines), fence.is_code)]

    def _outside(self, line: str, body: str) -> list[Piece]:
        """The first piece is prose, and reaches at least to the line's first backtick or tilde."""
        if not body.strip(" "):
            self._paragraph = None
            self._end_raw_block()
            return [Piece(line, False)]
        in_raw_block = self._note_raw_block(body)
        self._note_list(body)
        if fence := _FENCE.match(body):
            self._lost |= in_raw_block or "|" in fence[3]
            if not self._lost and self._surely_opens(fence[1]):
                start = line.index(fence[2])
                self._fence = _Fence(len(fence[1]), fence[2], not _DRAWN.match(fence[3]), [line[start:]])
                self._paragraph = None
                return [Piece(line[:start], False)]
            self._maybe_fenced = True
            self._lost |= len(fence[1]) < 4 and not fence[1].strip()
        self._paragraph = self._paragraph or _Paragraph()
        self._paragraph.in_doubt |= in_raw_block or fence is not None
        pieces = self._paragraph.split(line)
        if any(not piece.is_code and _RAW_TEXT.search(piece.text) for piece in pieces):
            self._lost = True
            return [Piece(line, False)]
        return pieces

    def _surely_opens(self, before: str) -> bool:
        if before.strip() or self._maybe_fenced:
            return False
        # After a blank line, what is indented too far to be a fence is code all the same.
        return len(before) < self._item + 4 or self._paragraph is None

    def _note_list(self, body: str) -> None:
        indent, item = _indent(body), _ITEM.match(body)
        self._maybe_fenced &= indent > 0
        leaves = indent < self._item
        if leaves or self._raw or self._maybe_fenced:
            self._item = 0
        if item and indent < self._item + 4 and not (self._raw or self._maybe_fenced):
            # Only a bullet or a 1 can interrupt a paragraph.
            starts = leaves or self._paragraph is None or item[2] in ("*", "+", "-", "1.", "1)")
            self._item = item.end() if starts else self._item

    def _note_raw_block(self, body: str) -> bool:
        """Whether this line may be raw HTML, mathematics or front matter."""
        start, lower = _RAW_BLOCK.match(body), body.lower()
        front_matter = self._first and body.startswith(("---", "+++"))
        self._raw_ends = {end for end in self._raw_ends if end not in f"\n{lower.rstrip(' ')}\n"}
        if front_matter:
            self._raw_ends.add(f"\n{body[:3]}\n")
        elif start:
            rest = lower[start.end() :]
            opener, end = next((pair for pair in _RAW_ENDS if rest.startswith(pair[0])), ("", ""))
            if end not in rest[len(opener) :]:
                self._raw_ends.add(end)
        if start or self._raw or self._raw_ends:
            self._raw.append(body)
        return bool(self._raw)

    def _end_raw_block(self) -> None:
        if self._raw and not self._raw_ends:
            # A tag that is left open takes its attributes from what follows, code included.
            self._lost |= not _WHOLE_TAGS.fullmatch("\n".join(self._raw))
            self._raw = []


class _Paragraph:
    """Finds the code spans in lines that no blank line parts."""

    def __init__(self) -> None:
        self.in_doubt = False
        self._in_brackets = self._after_dollar = False

    def split(self, line: str) -> list[Piece]:
        pieces, done = [], 0
        runs = _BACKTICKS.finditer(line)
        for opener in runs:
            closer = next((run for run in runs if run[0] == opener[0]), None)
            before = line[done : opener.start()]
            self._note(before)
            if self.in_doubt or closer is None or not self._is_span(before, line[opener.start() : closer.end()]):
                self.in_doubt = True
                break
            pieces += [Piece(before, False), Piece(line[opener.start() : closer.end()], True)]
            done = closer.end()
        self._note(line[done:])
        return [*pieces, Piece(line[done:], False)]

    def _note(self, prose: str) -> None:
        self.in_doubt |= _LEFT_OPEN.search(_CLOSED.sub(" ", prose)) is not None
        self._after_dollar |= "$" in prose
        opened, closed = prose.rfind("["), prose.replace("\\]", "  ").rfind("]")
        self._in_brackets = self._in_brackets if opened == closed else opened > closed

    def _is_span(self, before: str, span: str) -> bool:
        """An escape, a bare link, a table's cell, a link's label or a formula could each take one of its backticks."""
        if before.endswith("\\") or link_start(before.rpartition(" ")[2] + "x") is not None:
            return False
        return not ("|" in span or (self._in_brackets and "]" in span) or (self._after_dollar and "$" in span))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
