"""Single questions on a terminal. A wrong answer is explained and asked for again."""

import getpass
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from lockgate.cli.screen import Screen
from lockgate.client import UsageError

Parsed = TypeVar("Parsed")

_WIDTH = 100


class Prompts:
    """Each raises EOFError at the end of the input."""

    def __init__(self) -> None:
        self.screen = Screen(sys.stdout, width=_WIDTH)

    def offer(self, question: str, *, default: bool = False) -> bool:
        self.screen.say()
        return self.confirm(question, default=default)

    def confirm(self, question: str, *, default: bool) -> bool:
        def answer(text: str) -> bool:
            if text.lower() not in ("y", "yes", "n", "no"):
                raise UsageError("answer y or n")
            return text.lower().startswith("y")

        return self.ask(question, answer, "yes" if default else "no")

    def choose(self, question: str, titles: Mapping[str, str], default: str) -> str:
        numbers = {str(number): name for number, name in enumerate(titles, 1)}

        def choice(text: str) -> str:
            if (name := numbers.get(text, text.lower())) not in titles:
                raise UsageError(f"answer with a number from 1 to {len(titles)}")
            return name

        self.screen.remark(question, "strong")
        for number, name in numbers.items():
            self.screen.entry(f"    [{number}]", titles[name], "yellow")
        return self.ask("Number:", choice, str(list(titles).index(default) + 1))

    def ask(self, question: str, parse: Callable[[str], Parsed], default: str = "") -> Parsed:
        while True:
            self.screen.ask(f"{question} [{default}]" if default else question)
            try:
                if text := input().strip() or default:
                    return parse(text)
            except UsageError as error:
                self.screen.entry("", str(error), "red")

    def hidden(self, question: str) -> str:
        while not (secret := getpass.getpass(self.screen.question(question)).strip()):
            pass
        return secret

    def say(self, text: str) -> None:
        self.screen.remark(text)
