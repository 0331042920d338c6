"""Cuts iCalendar text into components that keep their lines as written.

So one broken event can be parsed, and fail, apart from the rest; and an edit leaves every line that it
does not touch exactly as it was, which is how the kernel tells what a tool added.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_NAME = re.compile(r"(?:[\w-]+\.)*([\w-]*)")
_HEAD = re.compile(r'(?>(?:[^":]|"[^"]*")*):')
_OUTER = ("VEVENT", "VTODO", "VJOURNAL", "VFREEBUSY", "VTIMEZONE")


@dataclass
class Block:
    name: str
    lines: list[str] = field(default_factory=list)
    children: list["Block"] = field(default_factory=list)

    def all(self, *names: str) -> list[str]:
        return [line for line in self.lines if name_of(line) in names]

    def value(self, name: str) -> str:
        return next((split(line)[1].strip() for line in self.lines if name_of(line) == name), "")

    def drop(self, *names: str) -> None:
        self.lines = [line for line in self.lines if name_of(line) not in names]

    def put(self, line: str) -> None:
        self.drop(name_of(line))
        self.lines.append(line)

    def inner(self, name: str) -> list["Block"]:
        return [child for child in self.children if child.name == name]

    def text(self) -> str:
        lines = "".join(f"{line}\r\n" for line in self.lines)
        return f"BEGIN:{self.name}\r\n{lines}{''.join(child.text() for child in self.children)}END:{self.name}\r\n"


def name_of(line: str) -> str:
    match = _NAME.match(line)
    return match[1].upper() if match else ""


def split(line: str) -> tuple[str, str]:
    """The name and parameters with their colon, and the value."""
    head = _HEAD.match(line)
    return (head[0], line[head.end() :]) if head else (line, "")


def calendars_in(text: str) -> list[Block]:
    """Each VCALENDAR. A component whose END is missing ends where the next begins."""
    found: list[Block] = []
    path: list[Block] = []
    for line in _lines(text):
        word, _, name = line[:64].strip().upper().partition(":")
        if (word, name) == ("BEGIN", "VCALENDAR"):
            path = [Block(name)]
            found.append(path[0])
        elif word == "BEGIN" and path:
            del path[1 if name in _OUTER else 4 :]
            path[-1].children.append(Block(name))
            path.append(path[-1].children[-1])
        elif word == "END":
            del path[next((at for at, block in enumerate(path) if block.name == name), len(path)) :]
        elif path:
            path[-1].lines.append(line)
    return found


def _lines(text: str) -> Iterator[str]:
    unfolded = re.sub(r"\n[ \t]", "", re.sub(r"[\r\n]+", "\n", text))
    return (line.lstrip("\ufeff") for line in unfolded.split("\n") if line.strip())
