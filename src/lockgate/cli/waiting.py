"""Says what a command is waiting for, once its terminal has been still for a second.

It is one line, which is rubbed out before anything else is written. It is drawn only where standard error is a
terminal, and not while a prompt, a pager or a secret's command is using that terminal.
"""

import contextlib
import os
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator

from lockgate.cli.text import MARK, columns, line, rows

SECONDS_OF_STILLNESS = 1.0
_SECONDS_BETWEEN_LOOKS = 0.25
_LOCAL_MODES = 3
_USUAL_MODES = termios.ECHO | termios.ICANON

Words = str | Callable[[], str]


class Waiting:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._words: Words | None = None
        self._since = self._last_output = 0.0
        self._mid_line = False
        self._drawn = 0
        """How many columns of the line are on the screen."""
        self._typed: str | None = None
        """What has been typed ahead, while the chat is reading the keyboard."""
        self._drawer: threading.Thread | None = None

    def show(self, words: Words | None) -> None:
        """In place of what was awaited before. None is nothing."""
        with self._lock:
            self._rub_out()
            self._words, self._since = words, time.monotonic()
            if words is not None and self._drawer is None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
                self._drawer = threading.Thread(target=self._keep_drawing, daemon=True)
                self._drawer.start()

    def type_ahead(self, typed: str | None) -> None:
        """It is shown on the same line, at once. None gives the keyboard back."""
        with self._lock:
            self._typed = typed
            if typed is None:
                self._rub_out()
            elif typed or self._drawn:
                self._draw_if_due()

    @contextlib.contextmanager
    def showing(self, words: Words | None) -> Iterator[None]:
        self.show(words)
        try:
            yield
        finally:
            self.show(None)

    @contextlib.contextmanager
    def making_way(self, text: str) -> Iterator[None]:
        """While `text` is written to the terminal."""
        with self._lock:
            self._rub_out()
            self._last_output, self._mid_line = time.monotonic(), not text.endswith("\n")
            yield

    def _keep_drawing(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._lock:
                if self._words is None:
                    self._drawer = None
                    return
                self._draw_if_due()

    def _draw_if_due(self) -> None:
        due = self._typed or time.monotonic() - max(self._since, self._last_output) >= SECONDS_OF_STILLNESS
        with contextlib.suppress(OSError, termios.error):
            is_free = _terminal_is_free(ours=self._typed is not None)
            if self._words is not None and self._drawer and (due or self._drawn) and not self._mid_line and is_free:
                self._draw(self._words if isinstance(self._words, str) else self._words())

    def _draw(self, words: str) -> None:
        """Cut short, because a line that wraps cannot be rubbed out."""
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        keys = "" if self._typed is None else ", Esc interrupts"
        text = f"{MARK} waiting {ascii(words)[1:-1]} ({time.monotonic() - self._since:.0f} s{keys})"[:room]
        if self._typed and (left := room - len(text) - 3) > 1:
            text += " > " + rows(line(self._typed)[::-1], left)[0][::-1]
        covering, self._drawn = max(self._drawn - columns(text), 0), columns(text)
        print(f"\r{text}", " " * covering, "\b" * covering, sep="", end="", file=sys.stderr, flush=True)

    def _rub_out(self) -> None:
        drawn, self._drawn = self._drawn, 0
        if drawn:
            with contextlib.suppress(OSError):
                print(f"\r{' ' * drawn}\r", end="", file=sys.stderr, flush=True)


def _terminal_is_free(*, ours: bool) -> bool:
    """This command is in its foreground, and nothing else has taken over its keyboard."""
    terminal = sys.stderr.fileno()
    modes: int = termios.tcgetattr(terminal)[_LOCAL_MODES]
    return os.tcgetpgrp(terminal) == os.getpgrp() and modes & _USUAL_MODES == (0 if ours else _USUAL_MODES)


WAITING = Waiting()
"""A process has one terminal."""
