"""Paths as they are shown to the person and the model."""

import os.path
from collections.abc import Collection

MAX_IN_AN_ITEM = 20


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def item_names(paths: Collection[str]) -> tuple[list[str], int]:
    """The first few, and how many there are. A folder stands for what it holds only where there are too many."""
    if len(paths) > MAX_IN_AN_ITEM:
        named = {path for path in paths if os.path.dirname(path) not in paths}
    else:
        named = set(paths) - {os.path.dirname(path) for path in paths}
    hidden_last = sorted(named, key=lambda path: (path.count("/."), path))
    return [printable(path) for path in hidden_last[:MAX_IN_AN_ITEM]], len(named)
