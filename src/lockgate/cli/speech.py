"""Where the model's words go. On a terminal they stream; anywhere else only the answer is output."""

import os
import time

from lockgate.cli.screen import Screen
from lockgate.cli.text import prose, settled, unmarked

_ALWAYS_REDRAWN = 2_000
"""Characters. A longer block is redrawn only so often that it takes a fifth of the time."""
_USUAL_SIZE = os.terminal_size((80, 24))


class Streamed:
    """Shows text as it arrives."""

    def __init__(self, output: Screen) -> None:
        self._output = output
        self._said: list[str] = []
        self._waiting = ""
        self._mid_line = False

    def add(self, text: str) -> None:
        self._said.append(text)
        ready, self._waiting = settled(self._waiting + text)
        self._write(ready)

    def pause(self) -> None:
        """Finish the line, so that a line of progress starts on its own."""
        self._write(self._waiting)
        self._waiting = ""
        if self._mid_line:
            self._write("\n")

    def discard(self) -> None:
        """What has been said so far is not the answer."""
        self.pause()
        self._said.clear()

    def finish(self, answer: str | None) -> None:
        self.pause()
        if answer and answer.strip() != "".join(self._said).strip():
            self._write(answer)
            self.pause()

    def _write(self, text: str) -> None:
        if text:
            self._output.write(unmarked(prose(text)))
            self._mid_line = not text.endswith("\n")


class Rendered:
    """Shows Markdown as it arrives, by drawing its last block again. Rows that have scrolled away stay as they were."""

    def __init__(self, output: Screen) -> None:
        self._output = output
        self._said: list[str] = []
        self._block = ""
        self._drawn: list[str] = []
        self._follows = False
        """Another block stands just above."""
        self._rests_until = 0.0

    def add(self, text: str) -> None:
        self._said.append(text)
        self._block += text
        if len(self._block) <= _ALWAYS_REDRAWN or time.monotonic() >= self._rests_until:
            self._update()

    def pause(self) -> None:
        if self._block:
            self._update(last=True)
        self._block, self._drawn, self._follows = "", [], False

    def discard(self) -> None:
        self.pause()
        self._said.clear()

    def finish(self, answer: str | None) -> None:
        self.pause()
        if answer and answer.strip() != "".join(self._said).strip():
            self._block = answer
            self.pause()

    def _update(self, *, last: bool = False) -> None:
        from lockgate.cli import markdown

        began, size = time.monotonic(), self._output.size() or _USUAL_SIZE
        *finished, self._block = markdown.blocks(self._block, whole=last)
        for block in finished:
            self._draw(markdown.rendered(block, size.columns - 1), size.lines, last=True)
            self._drawn, self._follows = [], True
        self._draw(markdown.rendered(self._block, size.columns - 1), size.lines, last=last)
        self._rests_until = time.monotonic() + 4 * (time.monotonic() - began)

    def _draw(self, lines: list[str], height: int, *, last: bool) -> None:
        lines = ["", *lines] if self._follows and lines else lines
        shared = min(len(lines), len(self._drawn))
        same = next((row for row in range(shared) if lines[row] != self._drawn[row]), shared)
        stale = min(len(self._drawn) - same, max(height - 2, 0))
        if stale < len(self._drawn) - same and not last:
            return  # It would repeat rows that cannot be rubbed out, so that is done only once.
        rub_out = f"\x1b[{stale}A\x1b[J" if stale else ""
        if text := rub_out + "".join(f"{line}\n" for line in lines[same:]):
            self._output.write(text)
        self._drawn = lines


class Collected:
    """Keeps text back until it is known not to be the answer, and then shows it as progress."""

    def __init__(self, output: Screen, progress: Screen) -> None:
        self._output = output
        self._progress = progress
        self._said: list[str] = []

    def add(self, text: str) -> None:
        self._said.append(text)

    def pause(self) -> None:
        """Nothing is ever left in mid-line."""

    def discard(self) -> None:
        for part in "".join(self._said).splitlines():
            if part.strip():
                self._progress.entry("model", part, body="quiet")
        self._said.clear()

    def finish(self, answer: str | None) -> None:
        if "".join(self._said).strip() not in (answer or ""):
            self.discard()
        if answer:
            self._output.write(prose(answer).removesuffix("\n") + "\n")


def speech_for(output: Screen, progress: Screen) -> Rendered | Streamed | Collected:
    if output.coloured:
        return Rendered(output)
    return Streamed(output) if output.terminal else Collected(output, progress)
