"""HTML as Markdown, for pages of any size and depth.

markdownify builds a whole tree and recurses through it. So a streaming pass first drops the clutter,
closes what authors leave open and flattens deep nesting, and hands it one bounded section at a time.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from html.parser import HTMLParser
from urllib.parse import urljoin

from markdownify import markdownify

_SECTION = 200_000
_MAX_DEPTH = 60
_MAX_OPEN = 100_000
_MAX_LINK = 2_048
_MAX_COLUMNS = 256

_CLUTTER = {"script", "style", "template", "svg", "canvas", "iframe", "select", "dialog", "title"}
_SITE_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "dialog"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"p", "pre", "blockquote", "ul", "ol", "li", "dl", "dt", "dd", "table", "tr", "hr", *_HEADINGS}
_INLINE = {"a", "b", "strong", "i", "em", "code", "kbd", "del", "s", "q", "br", "img"}
_KEPT = {"caption", "thead", "tbody", "td", "th", *_BLOCKS, *_INLINE}
_BOXES = {"div", "section", "article", "main", "header", "footer", "nav", "aside", "figure", "figcaption", "summary"}
"""These only part paragraphs, so they are the first to go as the nesting deepens."""
_ENDED_BY = {
    "p": _BLOCKS | _BOXES | {"td", "th"},
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": {"td", "th", "tr", "tbody"},
    "th": {"td", "th", "tr", "tbody"},
    "tr": {"tr", "tbody"},
    "thead": {"tbody"},
    "a": {"a"},
}
"""Elements whose end tag may be left out, and the start tags that then end them."""


def readable(html: str, url: str = "") -> Iterator[str]:
    """The title and then the text, in pieces. With a `url` it is a site's page, and loses its menus and footer."""
    for number, (title, section) in enumerate(_Pruner(url).sections(html)):
        if number == 0 and title:
            yield f"Title: {title}\n\n"
        text = markdownify(section, heading_style="ATX", bullets="-", escape_underscores=False, table_infer_header=True)
        if text.strip():
            yield text.strip("\n") + "\n\n"


@dataclass(frozen=True)
class _Element:
    tag: str
    clutter: bool
    kept: bool


@dataclass
class _Grid:
    """Markdown has no merged cells, so the places that one covers are counted, to be filled with empty ones."""

    row: int = 0
    column: int = 0
    covered: dict[int, int] = field(default_factory=dict)
    """For each column, the last row that a cell reaches down to."""

    def gap(self) -> int:
        """Moves past the covered places that come next, and says how many they are."""
        start = self.column
        while self.covered.get(self.column, -1) >= self.row:
            self.column += 1
        return self.column - start

    def place(self, attributes: dict[str, str]) -> None:
        columns, rows = (_number(attributes.get(name, "")) for name in ("colspan", "rowspan"))
        for column in range(self.column, min(self.column + columns, _MAX_COLUMNS)):
            self.covered[column] = self.row + rows - 1
        self.column += 1


def _number(span: str) -> int:
    return max(int(span), 1) if re.fullmatch(r"\s*[0-9]{1,9}\s*", span) else 1


class _Pruner(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._base = url
        self._on_a_site = bool(url)
        self._grids: list[_Grid] = []
        self._title: list[str] = []
        self._titled = False
        self._open: list[_Element] = []
        self._counts: Counter[str] = Counter()
        self._kept: list[tuple[str, str]] = []
        """The open elements that were passed on, each with its start tag."""
        self._muted = 0
        self._section: list[str] = []
        self._size = 0
        self._ready: list[str] = []

    def sections(self, html: str) -> Iterator[tuple[str, str]]:
        for start in range(0, len(html), _SECTION):
            self.feed(html[start : start + _SECTION])
            yield from self._drain()
        self.close()
        self._cut()
        yield from self._drain()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        while self._open and tag in _ENDED_BY.get(self._open[-1].tag, ()):
            self._pop()
        if tag == "base":
            self._base = self._absolute(attributes.get("href", "")) or self._base
        if self._size > (_SECTION if tag in _BLOCKS or tag in _BOXES else 2 * _SECTION):
            self._cut()
        clutter = self._is_clutter(tag, attributes)
        if tag in _VOID:
            if tag in _KEPT and not clutter:
                self._emit(self._start_tag(tag, attributes))
        elif clutter or len(self._open) < _MAX_OPEN:
            self._push(tag, attributes, clutter)

    def handle_endtag(self, tag: str) -> None:
        if self._counts[tag]:
            while self._pop() != tag:
                pass

    def handle_data(self, data: str) -> None:
        if self._counts["title"] and not self._counts["svg"] and not self._titled:
            self._title.append(data)
        self._emit(escape(data.replace("|", "\\|") if self._in_row() else data, quote=False))

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        # The inherited method raises on an unknown `<![...`, which browsers take for a comment.
        end = self.rawdata.find(">", i)
        return end + 1 if end >= 0 else -1

    def _is_clutter(self, tag: str, attributes: dict[str, str]) -> bool:
        footer = tag == "footer" and not self._counts["article"] and not self._counts["blockquote"]
        if self._on_a_site and footer:
            return True
        if tag in ("html", "body", "main"):
            return False  # Scripts often hide these until they have run.
        hidden = attributes.get("hidden", "until-found") != "until-found" or re.search(
            r"display\s*:\s*none", attributes.get("style", "")
        )
        menu = tag == "nav" or attributes.get("role") in _SITE_ROLES
        return tag in _CLUTTER or (self._on_a_site and menu) or bool(hidden)

    def _in_row(self) -> bool:
        return bool(self._grids) and self._grids[-1].column > 0

    def _enter_grid(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table":
            self._grids.append(_Grid())
        elif tag == "tr" and self._grids:
            self._grids[-1].row, self._grids[-1].column = self._grids[-1].row + 1, 0
            self._fill_gap()
        elif tag in ("td", "th") and self._grids:
            self._grids[-1].place(attributes)

    def _leave_grid(self, tag: str) -> None:
        if tag == "table":
            self._grids.pop()
        elif tag in ("td", "th") and self._grids:
            self._fill_gap()

    def _fill_gap(self) -> None:
        self._emit("<td></td>" * self._grids[-1].gap())

    def _push(self, tag: str, attributes: dict[str, str], clutter: bool) -> None:
        self._muted += clutter
        room = _MAX_DEPTH if tag in _KEPT else _MAX_DEPTH // 2 if tag in _BOXES else 0
        kept = not self._muted and len(self._kept) < room
        self._open.append(_Element(tag, clutter, kept))
        self._counts[tag] += 1
        if kept:
            passed = "div" if tag in _BOXES else tag
            self._kept.append((passed, self._start_tag(passed, attributes)))
        self._emit(self._kept[-1][1] if kept else self._gap(tag))
        if kept:
            self._enter_grid(tag, attributes)

    def _pop(self) -> str:
        element = self._open.pop()
        self._counts[element.tag] -= 1
        self._emit(f"</{self._kept.pop()[0]}>" if element.kept else self._gap(element.tag))
        if element.kept:
            self._leave_grid(element.tag)
        self._muted -= element.clutter
        self._titled = self._titled or (element.tag == "title" and bool(self._title))
        return element.tag

    def _gap(self, tag: str) -> str:
        """What stands for a tag that is not passed on, so that the words on its two sides stay apart."""
        return "\n" if tag in _BOXES or (tag in _KEPT and tag not in _INLINE) else ""

    def _start_tag(self, tag: str, attributes: dict[str, str]) -> str:
        match tag:
            case "a":
                return f'<a href="{escape(self._absolute(attributes.get("href", "")))}">'
            case "img":
                alt = " ".join(attributes.get("alt", "").split())
                return escape(f"(image: {alt})") if alt else ""
            case "ol" if re.fullmatch(r"[0-9]{1,9}", attributes.get("start", "")):
                return f'<ol start="{attributes["start"]}">'
            case _:
                return f"<{tag}>"

    def _absolute(self, link: str) -> str:
        """Empty for a link that leads nowhere a reader could follow."""
        try:
            url = urljoin(self._base, link.strip()) if link and not link.startswith("#") else ""
        except ValueError:
            return ""
        followable = url.lower().startswith(("http://", "https://", "mailto:")) and len(url) <= _MAX_LINK
        return url.replace(" ", "%20") if followable else ""

    def _emit(self, html: str) -> None:
        if html and not self._muted:
            self._section.append(html)
            self._size += len(html)

    def _cut(self) -> None:
        self._ready.append("".join(self._section))
        self._section, self._size = [start for _, start in self._kept], 0

    def _drain(self) -> Iterator[tuple[str, str]]:
        title = " ".join("".join(self._title).split())[:500]
        while self._ready:
            yield title, self._ready.pop(0)
