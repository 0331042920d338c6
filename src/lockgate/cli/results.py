"""What is shown on a terminal of a tool's result, while the agent works."""

import re

from lockgate.cli.screen import Screen, Tone
from lockgate.wording import count, cut

LAST_LINES = 6
TO_DO_MARKS: dict[str, tuple[str, Tone, Tone]] = {
    "[x] ": ("done", "green", "quiet"),
    "[>] ": ("doing", "cyan", "strong"),
    "[ ] ": ("to do", "quiet", "plain"),
}
"""The agent's to-do list comes as a notice for each item, which starts with one of these."""
_LONGEST = 300
_ENDING = re.compile(r"\[(Exit status \d+|(?:Killed|Stopped): .*)\]")


def show_output(screen: Screen, text: str) -> None:
    """The last lines of a command, and how it ended. The tool says that after anything that the command wrote."""
    lines = text.replace("\r\n", "\n").split("\n")
    end = max((place for place, one in enumerate(lines) if _ENDING.fullmatch(one)), default=len(lines))
    if end > LAST_LINES:
        screen.entry("", count(end - LAST_LINES, "earlier line"), body="quiet")
    for one in lines[:end][-LAST_LINES:]:
        screen.quote("|", cut(one, _LONGEST), "quiet")
    for ending in lines[end : end + 1]:
        screen.entry("", ending[1:-1], body="green" if ending == "[Exit status 0]" else "red")


def show_to_do(screen: Screen, item: str) -> None:
    heading, tone, body = TO_DO_MARKS[item[:4]]
    screen.entry(heading, item, tone, body=body)
