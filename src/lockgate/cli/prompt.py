"""Asks the person about a call, on their terminal.

The answer is read from /dev/tty, so piped input can never approve. Whatever was typed before the
question appeared is thrown away, and the answer is no unless a choice is typed.
"""

import contextlib
import functools
import json
import os
import sys
import termios
from collections.abc import Awaitable, Callable, Iterator

import trio

from lockgate.capabilities.commands import Answer, Choice
from lockgate.capabilities.place_names import plainly
from lockgate.cli.diffs import show_change
from lockgate.cli.screen import Screen
from lockgate.client import Ask, UsageError
from lockgate.client.changes import as_of_now
from lockgate.client.connection import build
from lockgate.client.durations import seconds_in
from lockgate.client.session import Reply
from lockgate.wording import (
    choice_words,
    cut,
    label_words,
    offered_choices,
    question_words,
    quotation_note,
    together_words,
)

_LONGEST = 240
_SOURCES = 5
_DIFF_LINES = 40
_IN_THE_DIFF = ("path", "content", "old", "new")
_KEYS: dict[Choice, str] = {"once": "y", "session": "s", "timed": "t", "always": "a", "mine": "m"}
_FOR_ALL: dict[str, Choice | None] = {"": "no", "n": "no", "no": "no", "y": "once", "yes": "once", "e": None}


def show_ask(screen: Screen, ask: Ask, *others: Ask, whole: bool) -> None:
    """What would happen, exactly what would go where, and why Lockgate asks."""
    for number, one in enumerate((ask, *others), 1):
        _show_call(screen, f"{number} of {len(others) + 1}" if others else "what", one, whole=whole)
    sources = ask.read if whole else ask.read[-_SOURCES:]
    more = f" and {len(ask.read) - len(sources)} more" if len(sources) < len(ask.read) else ""
    screen.entry("read", ", ".join(sources) + more if sources else "nothing yet", "yellow")
    if note := quotation_note(ask, *others):
        screen.entry("", note, body="quiet")


def _show_call(screen: Screen, heading: str, ask: Ask, *, whole: bool) -> None:
    screen.entry(heading, question_words(ask), "yellow", body="strong")
    if ask.change is not None:
        show_change(screen, ask.change, None if whole else _DIFF_LINES)
    for name, value in _arguments(ask, whole=whole).items():
        first, *rest = value.split("\n") if whole else [cut(value, _LONGEST)]
        screen.entry("", f"{name}: {first}", "yellow")
        for part in rest:
            screen.entry("", f"  | {part}", "yellow")
    for destination in map(plainly, ask.destinations):
        screen.entry("to", destination if whole else cut(destination, _LONGEST), "yellow", body="strong")
    screen.entry("why", ask.reason, "yellow")
    if whole:
        screen.entry("label", label_words(ask.label), "yellow")


class Prompt:
    def __init__(self, read: Callable[[str], Awaitable[str]], screen: Screen, about_grants: str = "") -> None:
        """`read` puts a question, and gives the line that is typed after it, in lower case."""
        self._about_grants = about_grants
        self._read = read
        self._screen = screen
        self._answered: dict[str, tuple[Choice | None, Ask]] = {}
        """By id, for the calls that were shown with an earlier one. None: it is to be asked about alone."""

    async def __call__(self, ask: Ask) -> Reply:
        if ask.together and ask.id not in self._answered:
            choice = await self._choose_for_all(ask, *ask.together)
            self._answered |= {one.id: (choice, one) for one in (ask, *ask.together)}
        answered, shown = self._answered.pop(ask.id, (None, ask))
        if answered == "no" or (answered is not None and not _would_lose_more(shown)):
            return answered
        self._screen.say()
        show_ask(self._screen, ask, whole=False)
        if self._about_grants and "--grant" in ask.reason:
            self._screen.entry("", self._about_grants, body="quiet")
        reply = await self._choose(ask)
        if reply != "no" and _would_lose_more(ask):
            self._screen.entry("file", "It has changed since this was asked, and those changes would go too.", "red")
            reply = await self._choose(ask)
        self._screen.say()
        return reply

    async def _choose_for_all(self, *asks: Ask) -> Choice | None:
        self._screen.say()
        show_ask(self._screen, *asks, whole=False)
        words = together_words(len(asks))
        while True:
            self._offer([("y", words["once"]), ("e", words["each"])], words["no"], *asks)
            typed = await self._read(f"Allow all {len(asks)}? [no]")
            if typed in ("v", "view"):
                show_ask(self._screen, *asks, whole=True)
            elif typed in _FOR_ALL:
                self._screen.say()
                return _FOR_ALL[typed]

    async def _choose(self, ask: Ask) -> Reply:
        while True:
            offers = [(key, choice_words(ask, one)) for one, key in _KEYS.items() if one in offered_choices(ask)]
            self._offer(offers, choice_words(ask, "no"), ask)
            typed = await self._read("Allow it? [no]")
            if typed in ("", "n", "no"):
                return "no"
            if typed in ("v", "view"):
                show_ask(self._screen, ask, whole=True)
            elif (choice := _chosen(ask, typed)) is not None:
                return await self._timed(ask) if choice == "timed" else choice

    def _offer(self, offers: list[tuple[str, str]], no: str, *asks: Ask) -> None:
        values = [value for ask in asks for value in (*_arguments(ask, whole=False).values(), *ask.destinations)]
        abridged = len(asks[0].read) > _SOURCES or any(len(value) > _LONGEST for value in values)
        abridged |= any(ask.change for ask in asks)
        for key, meaning in (*offers, *[("v", "view it whole")] * abridged, ("n", no)):
            self._screen.entry(f"    [{key}]", meaning, "yellow")

    async def _timed(self, ask: Ask) -> Reply:
        while typed := await self._read("For how long, such as 10m or 2h? [no]"):
            try:
                return "timed", build(Answer, id=ask.id, choice="timed", seconds=seconds_in(typed)).seconds
            except UsageError as error:
                self._screen.entry("", str(error), "yellow")
        return "no"


async def read_answer(terminal: int, screen: Screen, question: str) -> str:
    typed = b""
    try:
        termios.tcflush(terminal, termios.TCIFLUSH)
        screen.ask(question)
        typed = await _line(terminal)
    except (OSError, termios.error):
        pass  # The terminal has gone, which is a no.
    finally:
        if not typed.endswith(b"\n"):
            screen.say()
    return typed.decode(errors="replace").strip().lower() if typed.endswith(b"\n") else ""


async def _line(terminal: int) -> bytes:
    while True:
        await trio.lowlevel.wait_readable(terminal)
        with contextlib.suppress(BlockingIOError):
            return os.read(terminal, 4096)


@contextlib.contextmanager
def terminal_prompt(screen: Screen, *, wanted: bool) -> Iterator[Prompt | None]:
    """A prompt, or None when no one is there to answer it."""
    terminal = None
    if wanted and sys.stderr.isatty():
        with contextlib.suppress(OSError):
            terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield None if terminal is None else Prompt(functools.partial(read_answer, terminal, screen), screen)
    finally:
        if terminal is not None:
            os.close(terminal)


def _chosen(ask: Ask, typed: str) -> Choice | None:
    for choice, key in _KEYS.items():
        if choice in offered_choices(ask) and (typed in (key, choice) or (choice, typed) == ("once", "yes")):
            return choice
    return None


def _would_lose_more(ask: Ask) -> bool:
    """Than was shown. An edit leaves the rest of its file as it finds it."""
    change = as_of_now(ask).change
    return change is not None and change.changed_since and change.effect != "edits"


def _arguments(ask: Ask, *, whole: bool) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in ask.arguments.items()
        if whole or ask.change is None or name not in _IN_THE_DIFF
    }
