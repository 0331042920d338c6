"""The keyboard while the chat is busy: Esc interrupts, and all else that is typed is kept for the next message.

A prompt gets only the keys that are pressed once it is on the screen, and it waits for a pause in the typing before it
asks. So neither a message that was typed ahead, nor the end of one, nor a paste, can answer it.
"""

import contextlib
import math
import os
import select
import sys
import termios
from collections.abc import AsyncIterator, Callable, Iterator

import psutil
import trio
from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from lockgate.capabilities.commands import MAX_TASK
from lockgate.capabilities.tasks import tasks
from lockgate.cli.screen import Screen
from lockgate.cli.text import line
from lockgate.cli.waiting import WAITING

SECONDS_OF_PAUSE = 1.5
_SECONDS_FOR_A_SEQUENCE = 0.05
"""An Esc with nothing behind it by then is the key itself."""
_LOCAL_MODES, _CHARACTERS = 3, 6
_ENTER = (Keys.ControlM, Keys.ControlJ)
_LONGEST_ANSWER = 1_000


class Keyboard:
    def __init__(self, keys: Input, screen: Screen, kernel: int, interrupt: Callable[[], None]) -> None:
        """`keys` is the editor's, so that a paste which is cut in two by the end of a turn is still one paste."""
        self._keys, self._screen, self._kernel, self._interrupt = keys, screen, kernel, interrupt
        self._kept: list[KeyPress] = []
        self._last_key = -math.inf
        self._answer: str | None = None
        """What has been typed at the open prompt, if there is one."""
        self._answered = trio.Event()
        self._closed = False

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        self._kept = get_typeahead(self._keys)
        try:
            with self._key_by_key():
                self._show_kept()
                async with tasks() as nursery:
                    nursery.start_soon(self._listen)
                    yield
                    nursery.cancel_scope.cancel()
        finally:
            WAITING.type_ahead(None)
            store_typeahead(self._keys, self._kept)

    def hold_back(self) -> None:
        """What was typed ahead was meant to follow a turn that ended well. Let it be edited, and not sent."""
        self._kept = [KeyPress(Keys.BracketedPaste, " ") if one.key in _ENTER else one for one in self._kept]

    async def answer(self, question: str) -> str:
        """One line, typed after the question appeared."""
        self._read()
        while (pause := self._last_key + SECONDS_OF_PAUSE - trio.current_time()) > 0:
            WAITING.show("for a pause in your typing")
            await trio.sleep(pause)
            self._read()
        WAITING.show(None)
        if self._closed:
            return ""
        self._answer, self._answered = "", trio.Event()
        try:
            self._screen.ask(question)
            await self._answered.wait()
            if " " in (typed := self._answer.strip()):
                # No answer has two words, so it is a message that was begun just as the question came.
                self._kept += [KeyPress(character) for character in typed]
            return typed.lower()
        finally:
            self._answer = None
            self._screen.say()

    async def _listen(self) -> None:
        while not self._keys.closed:
            await trio.lowlevel.wait_readable(self._keys.fileno())
            if self._is_lent():
                await trio.sleep(_SECONDS_FOR_A_SEQUENCE)
                continue
            self._read()
            with trio.move_on_after(_SECONDS_FOR_A_SEQUENCE) as silence:
                await trio.lowlevel.wait_readable(self._keys.fileno())
            if silence.cancelled_caught and any(one.key == Keys.Escape for one in self._keys.flush_keys()):
                while self._kept and self._kept[-1].key == Keys.Escape:
                    self._kept.pop()
                self._interrupt()
        self._closed, self._answer = True, self._answer and ""
        self._answered.set()

    def _read(self) -> None:
        """All that has been pressed so far, without waiting."""
        while not self._keys.closed and select.select([self._keys.fileno()], [], [], 0)[0]:
            for key in self._keys.read_keys():
                self._press(key)

    def _press(self, key: KeyPress) -> None:
        if self._answer is None or self._answered.is_set() or key.key == Keys.BracketedPaste:
            self._last_key = trio.current_time()
            if len(self._kept) < MAX_TASK and key.key != Keys.CPRResponse:
                self._kept.append(key)
                self._show_kept()
        elif key.key in (*_ENTER, Keys.ControlD):
            self._answer = self._answer if key.key in _ENTER else ""
            self._answered.set()
        elif key.key == Keys.Backspace and self._answer:
            self._answer = self._answer[:-1]
            self._screen.write("\b \b")
        elif not isinstance(key.key, Keys) and len(self._answer) < _LONGEST_ANSWER:
            self._answer += key.data
            self._screen.write(line(key.data))

    def _show_kept(self) -> None:
        draft = ""
        for one in self._kept[-400:]:
            if one.key == Keys.Backspace:
                draft = draft[:-1]
            elif one.key in (*_ENTER, Keys.BracketedPaste):
                draft += " [Enter] " if one.key in _ENTER else "[pasted]"
            elif not isinstance(one.key, Keys):
                draft += one.data
        WAITING.type_ahead(draft)

    def _is_lent(self) -> bool:
        """To a command that fetches a secret, which may ask for a passphrase. No other child shares the terminal."""
        with contextlib.suppress(psutil.Error, OSError):
            return any(os.getsid(one.pid) == os.getsid(0) for one in psutil.Process(self._kernel).children())
        return False

    @contextlib.contextmanager
    def _key_by_key(self) -> Iterator[None]:
        """With no echo, and with pastes marked. Ctrl-C is still a signal."""
        terminal, marks = sys.stdin.fileno(), os.environ.get("TERM") != "dumb"
        usual, modes = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
        modes[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
        modes[_CHARACTERS][termios.VMIN], modes[_CHARACTERS][termios.VTIME] = 1, 0
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
        try:
            print("\x1b[?2004h" * marks, end="", file=sys.stderr, flush=True)
            yield
        finally:
            with contextlib.suppress(OSError, termios.error):
                termios.tcsetattr(terminal, termios.TCSANOW, usual)
                print("\x1b[?2004l" * marks, end="", file=sys.stderr, flush=True)
