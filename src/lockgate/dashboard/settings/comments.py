"""Keeps a policy's comments where they were.

tomlkit counts the comments that follow a table as part of it. Left alone, it would remove them with the table,
and would put a new key below them, where uncommenting an example would give that key to another table.
"""

import difflib


def keep_comments(before: str, after: str) -> str:
    old, new = before.split("\n"), after.split("\n")
    lines: list[str] = []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        added = new[new_start:new_end]
        if change == "delete":
            lines += _comments(old[start:end])
        elif change == "insert" and not any(line.lstrip().startswith("[") for line in added):
            place = _after_last_key(lines)
            lines[place:place] = added
        else:
            lines += added
    return "\n".join(lines)


def _comments(removed: list[str]) -> list[str]:
    notes = [line for line in removed if _is_note(line)]
    return notes if any(map(str.strip, notes)) else []


def _after_last_key(lines: list[str]) -> int:
    """With no key yet, the place above the comment that heads the first table."""
    keys = [number for number, line in enumerate(lines, 1) if not _is_note(line)]
    return max(keys or [number for number, line in enumerate(lines, 1) if not line.strip()], default=0)


def _is_note(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")
