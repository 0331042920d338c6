"""Asks the person about a call, on their terminal.

The answer is read from /dev/tty, so piped input can never approve. Whatever was typed before the
question appeared is thrown away, and the answer is no unless a choice is typed.
"""

import contextlib
import json
import os
import sys
import termios
from collections.abc import Iterator

import trio

from lockgate.capabilities.commands import Answer, Choice
from lockgate.cli.screen import Screen
from lockgate.client import Ask, UsageError
from lockgate.client.connection import build
from lockgate.client.durations import seconds_in
from lockgate.client.session import Reply
from lockgate.wording import choice_words, cut, label_words, offered_choices, question_words, quotation_note

_LONGEST = 240
_SOURCES = 5
_KEYS: dict[Choice, str] = {"once": "y", "session": "s", "timed": "t", "always": "a", "mine": "m"}


def show_ask(screen: Screen, ask: Ask, *, whole: bool) -> None:
    """What would happen, exactly what would go where, and why Lockgate asks."""
    screen.entry("what", question_words(ask), "yellow", body="strong")
    for name, value in _arguments(ask).items():
        first, *rest = value.split("\n") if whole else [cut(value, _LONGEST)]
        screen.entry("", f"{name}: {first}", "yellow")
        for part in rest:
            screen.entry("", f"  | {part}", "yellow")
    for destination in ask.destinations:
        screen.entry("to", destination if whole else cut(destination, _LONGEST), "yellow", body="strong")
    screen.entry("why", ask.reason, "yellow")
    sources = ask.read if whole else ask.read[-_SOURCES:]
    more = f" and {len(ask.read) - len(sources)} more" if len(sources) < len(ask.read) else ""
    screen.entry("read", ", ".join(sources) + more if sources else "nothing yet", "yellow")
    if whole:
        screen.entry("label", label_words(ask.label), "yellow")
    if note := quotation_note(ask):
        screen.entry("", note, body="quiet")


class Prompt:
    def __init__(self, terminal: int, screen: Screen) -> None:
        self._terminal = terminal
        self._screen = screen

    async def __call__(self, ask: Ask) -> Reply:
        self._screen.say()
        show_ask(self._screen, ask, whole=False)
        reply = await self._choose(ask)
        self._screen.say()
        return reply

    async def _choose(self, ask: Ask) -> Reply:
        while True:
            self._offer(ask)
            typed = await self._read("Allow it? [no]")
            if typed in ("", "n", "no"):
                return "no"
            if typed in ("v", "view"):
                show_ask(self._screen, ask, whole=True)
            elif (choice := _chosen(ask, typed)) is not None:
                return await self._timed(ask) if choice == "timed" else choice

    def _offer(self, ask: Ask) -> None:
        offers = [(key, choice_words(ask, choice)) for choice, key in _KEYS.items() if choice in offered_choices(ask)]
        values = (*_arguments(ask).values(), *ask.destinations)
        if len(ask.read) > _SOURCES or any(len(value) > _LONGEST for value in values):
            offers.append(("v", "view it whole"))
        for key, meaning in (*offers, ("n", choice_words(ask, "no"))):
            self._screen.entry(f"    [{key}]", meaning, "yellow")

    async def _timed(self, ask: Ask) -> Reply:
        while typed := await self._read("For how long, such as 10m or 2h? [no]"):
            try:
                return "timed", build(Answer, id=ask.id, choice="timed", seconds=seconds_in(typed)).seconds
            except UsageError as error:
                self._screen.entry("", str(error), "yellow")
        return "no"

    async def _read(self, question: str) -> str:
        typed = b""
        try:
            termios.tcflush(self._terminal, termios.TCIFLUSH)
            self._screen.ask(question)
            typed = await self._line()
        except (OSError, termios.error):
            pass  # The terminal has gone, which is a no.
        finally:
            if not typed.endswith(b"\n"):
                self._screen.say()
        return typed.decode(errors="replace").strip().lower() if typed.endswith(b"\n") else ""

    async def _line(self) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._terminal)
            with contextlib.suppress(BlockingIOError):
                return os.read(self._terminal, 4096)


@contextlib.contextmanager
def terminal_prompt(screen: Screen, *, wanted: bool) -> Iterator[Prompt | None]:
    """A prompt, or None when no one is there to answer it."""
    terminal = None
    if wanted and sys.stderr.isatty():
        with contextlib.suppress(OSError):
            terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield None if terminal is None else Prompt(terminal, screen)
    finally:
        if terminal is not None:
            os.close(terminal)


def _chosen(ask: Ask, typed: str) -> Choice | None:
    for choice, key in _KEYS.items():
        if choice in offered_choices(ask) and (typed in (key, choice) or (choice, typed) == ("once", "yes")):
            return choice
    return None


def _arguments(ask: Ask) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in ask.arguments.items()
    }
