"""A change to a file, as data that any front end can show. Its text is a file's or the agent's: show it as text."""

import difflib
import re
from collections.abc import Iterator
from typing import Literal

from lockgate.capabilities.values import Value

MAX_LINES = 2_000
LONGEST_LINE = 500
MAX_PAIRS = 4_000_000
"""Old lines times new lines, once equal ends are left out. Past this, all between those ends counts as replaced."""
_CONTEXT = 3

Effect = Literal["creates", "replaces", "edits", "removes"]


class DiffLine(Value):
    kind: Literal["same", "added", "removed", "note"]
    text: str
    number: int | None = None
    """In the old file for a removed line, and otherwise in the new."""


class FileChange(Value):
    path: str
    effect: Effect
    compared: bool = False
    """False if the file's own text was not to be had. `lines` then hold only what the call's arguments say."""
    lines: tuple[DiffLine, ...] = ()
    added: int = 0
    removed: int = 0
    unshown: int = 0
    """How many more lines the diff has."""
    stamp: tuple[int, int, int] | None = None
    """In a prompt, the inode, size and change time of the file that was there."""
    changed_since: bool = False
    """The file is no longer the one that the prompt was made for."""


class Compared(Value):
    """A file before a session changed it, and now. None stands for one that is too large, is not text, or is lost."""

    path: str
    effect: Effect
    before: str | None
    after: str | None


def file_change(path: str, effect: Effect, before: str, after: str, *, compared: bool = True) -> FileChange:
    lines = list(_diff(_lines(before), _lines(after)))
    if before and after and before.endswith("\n") != after.endswith("\n"):
        change = "added" if after.endswith("\n") else "removed"
        lines.append(DiffLine(kind="note", text=f"the last line break is {change}"))
    return FileChange(
        path=path,
        effect=effect,
        compared=compared,
        lines=tuple(lines[:MAX_LINES]),
        added=sum(one.kind == "added" for one in lines),
        removed=sum(one.kind == "removed" for one in lines),
        unshown=len(lines[MAX_LINES:]),
    )


def _lines(text: str) -> list[str]:
    """Only a line feed ends one, so that any other separator is shown."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _diff(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    start = _equal_start(old, new)
    end = _equal_start(old[start:][::-1], new[start:][::-1])
    start, end = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) * len(new) <= MAX_PAIRS:
        hunks = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    else:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    for number, hunk in enumerate(hunks):
        if number:
            yield DiffLine(kind="note", text="...")
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag != "equal":
                yield from _numbered("removed", old[old_start:old_end], start + old_start)
            yield from _numbered("same" if tag == "equal" else "added", new[new_start:new_end], start + new_start)


def _equal_start(old: list[str], new: list[str]) -> int:
    shorter = min(len(old), len(new))
    return next((place for place in range(shorter) if old[place] != new[place]), shorter)


def _numbered(kind: Literal["same", "added", "removed"], lines: list[str], skipped: int) -> Iterator[DiffLine]:
    for number, whole in enumerate(lines, skipped + 1):
        text = whole.removesuffix("\n")
        yield DiffLine(kind=kind, text=text[:LONGEST_LINE], number=number)
        if len(text) > LONGEST_LINE:
            yield DiffLine(kind="note", text=f"that line has {len(text) - LONGEST_LINE:,} more characters")
