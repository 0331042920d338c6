"""Lines for a person to read. Whatever is passed in is shown as text, and cannot start a line of its own."""

import contextlib
import os
import sys
import textwrap
from collections.abc import Sequence
from typing import Literal, TextIO

import typer

from lockgate.cli.text import MARK, line, rows
from lockgate.cli.waiting import WAITING

Tone = Literal["plain", "quiet", "strong", "green", "yellow", "red", "cyan"]

_HEADING = 8
_NARROWEST = 20


class Screen:
    def __init__(self, stream: TextIO, *, width: int | None = None) -> None:
        self.terminal = stream.isatty()
        self._stream = stream
        self._width = width
        self.coloured = self.terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def say(self, text: str = "", tone: Tone = "plain") -> None:
        self.write(self.paint(text, tone) + "\n")

    def entry(self, heading: str, text: str, tone: Tone = "quiet", *, body: Tone = "plain") -> None:
        """One marked line, with `text` folded under itself where the screen has a width."""
        for part in self._fold(line(text), len(MARK) + 1 + _HEADING):
            start = self._style(f"{MARK} {line(heading):<{_HEADING - 1}}", tone)
            self.write(f"{start} {self._style(part, body)}".rstrip() + "\n")
            heading = ""

    def command(self, heading: str, command: str, tone: Tone = "quiet") -> None:
        """Like `entry`, but never folded, so that it can be copied."""
        start = self._style(f"{MARK} {heading:<{_HEADING - 1}}", tone)
        self.write(f"{start} {self.paint(command, 'strong')}\n")

    def quote(self, gutter: str, text: str, tone: Tone) -> None:
        """One line of a file or of a command's output, with its spaces as they are."""
        start = f"{MARK} {gutter:>{_HEADING - 1}}"
        size = self.size()
        safe = line(text.expandtabs(4))
        for part in rows(safe, max(size.columns - len(start) - 1, _NARROWEST)) if size else [safe]:
            self.write(f"{self._style(start, tone)} {self._style(part, tone)}".rstrip() + "\n")
            start = f"{MARK} {gutter[-1:]:>{len(start) - 2}}"

    def columns(self, cells: Sequence[tuple[str, Tone]], text: str) -> None:
        """Cells, and then `text` folded under itself."""
        start = "".join(f"{self.paint(cell, tone)}  " for cell, tone in cells)
        indent = sum(len(line(cell)) + 2 for cell, _ in cells)
        for part in self._fold(line(text), indent):
            self.write(f"{start}{part}".rstrip() + "\n")
            start = " " * indent

    def remark(self, text: str, tone: Tone = "plain") -> None:
        """A paragraph among questions."""
        for part in self._fold(line(text), len(MARK) + 1):
            self.write(f"{self._style(MARK, 'quiet')} {self._style(part, tone)}\n")

    def ask(self, question: str) -> None:
        self.write(self.question(question))

    def question(self, question: str) -> str:
        return f"{self._style(MARK, 'yellow')} {self.paint(question, 'strong')} "

    def table(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        cells = [[line(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            self.say(text.rstrip(), "plain" if number else "quiet")

    def size(self) -> os.terminal_size | None:
        """None unless it is a terminal that knows."""
        try:
            size = os.get_terminal_size(self._stream.fileno())
        except OSError:
            return None
        return size if size.columns else None

    def paint(self, text: str, tone: Tone) -> str:
        return self._style(line(text), tone)

    def write(self, safe: str) -> None:
        """Write what has already been made safe."""
        with WAITING.making_way(safe) if self.terminal else contextlib.nullcontext():
            self._stream.write(safe)
            self._stream.flush()

    def _style(self, safe: str, tone: Tone) -> str:
        if not self.coloured or tone == "plain":
            return safe
        if tone in ("quiet", "strong"):
            return typer.style(safe, dim=True) if tone == "quiet" else typer.style(safe, bold=True)
        return typer.style(safe, fg=tone)

    def _fold(self, safe: str, indent: int) -> list[str]:
        size = self.size()
        widths = [width for width in (self._width, size.columns if size else None) if width]
        if not widths:
            return [safe]
        room = max(min(widths) - indent, _NARROWEST)
        return textwrap.wrap(safe, room, break_on_hyphens=False) or [""]


class Aside(Screen):
    """Standard error. Losing it, as when a terminal is closed, does not stop a run from ending cleanly."""

    def __init__(self) -> None:
        super().__init__(sys.stderr)

    def write(self, safe: str) -> None:
        with contextlib.suppress(OSError):
            super().write(safe)


def complain(reason: str) -> None:
    aside = Aside()
    aside.write(f"{aside.paint('lockgate:', 'red')} {line(reason)}\n")
