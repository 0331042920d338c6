"""The model's Markdown as lines for a terminal. Loading it takes a while, so only a command that shows some does.

Links, images, HTML and entities are not parsed, so they stay the text that they are. A block is shown as it was
written if rendering would lose any of its letters, or would join pieces into a link that the gate never saw.
"""

import io
import itertools
from collections import Counter
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from lockgate.capabilities.links import links_in
from lockgate.cli.text import MARK, prose, unmarked

_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none", "markdown.block_quote": "italic"})
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["link", "image", "autolink", "reference", "entity"])


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(CodeBlock):
    """With no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme="ansi_dark").highlight(self.text.plain.rstrip())
        code.rstrip()
        code.no_wrap, code.overflow = False, "fold"
        yield code


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }


def blocks(text: str, *, whole: bool) -> list[str]:
    """The text in pieces, of which only the last can change as more arrives. Part of a line cannot yet begin one."""
    lines = text.split("\n")
    known = prose(text if whole else "\n".join(lines[:-1]))
    starts = [token.map[0] for token in _PARSER.parse(known) if token.level == 0 and token.map][1:]
    return ["\n".join(lines[start:end]) for start, end in itertools.pairwise([0, *starts, len(lines)])]


def rendered(text: str, width: int) -> list[str]:
    """Lines of at most that width, whose only escape codes are styles."""
    safe = unmarked(prose(text))
    console = Console(file=io.StringIO(), width=width, theme=_THEME, force_terminal=True, legacy_windows=False)
    markdown = _Markdown("", hyperlinks=False)
    markdown.parsed = tokens = _PARSER.parse(safe)
    for token in (child for parent in tokens for child in parent.children or () if child.type == "softbreak"):
        token.type = "hardbreak"
    lines = console.render_lines(markdown, pad=False)
    if _makes_a_link(tokens, safe) or _loses_letters(tokens, safe, lines):
        lines = console.render_lines(Text(safe, overflow="fold"), pad=False)
    shown = [_styled(line) for line in lines]
    filled = [place for place, line in enumerate(shown) if line]
    return shown[filled[0] : filled[-1] + 1] if filled else []


def _makes_a_link(tokens: list[Token], source: str) -> bool:
    texts = (
        "".join(child.content or "\n" * (child.type == "hardbreak") for child in one.children or ()) for one in tokens
    )
    return not set(links_in("\n".join(texts))) <= set(links_in(source))


def _loses_letters(tokens: list[Token], source: str, lines: list[list[Segment]]) -> bool:
    """As a table does that is too wide, or has a row with too many cells."""
    languages = "".join(token.info for token in tokens if token.type == "fence")
    shown = languages + "".join(segment.text for line in lines for segment in line)
    return bool(Counter(filter(str.isalpha, source)) - Counter(shown)) or shown.count("…") > source.count("…")


def _styled(line: list[Segment]) -> str:
    """Rich draws a quotation with the character that marks Lockgate's own lines."""
    length = len("".join(segment.text for segment in line).rstrip())
    parts = []
    for text, style, _ in line:
        part, length = text[: max(length, 0)].replace(MARK, "│"), length - len(text)
        parts.append(style.render(part, color_system=ColorSystem.STANDARD) if style else part)
    return "".join(parts)
