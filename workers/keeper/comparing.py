"""Each file that some recorded changes touched, as it was before the first of them and as it is now."""

from collections.abc import Iterator, Sequence

from lockgate.capabilities.diffs import Compared, Effect
from lockgate.workers.keeper.naming import printable
from lockgate.workers.keeper.rewinding import Plan, Step
from lockgate.workers.keeper.versions import Version

MAX_FILE = 1_000_000
MAX_IN_ALL = 8_000_000
"""Bytes. Past either, a file is named and not compared."""


def compare(steps: Sequence[Step]) -> Iterator[Compared]:
    """Folders, and what is inside a repository's own, are left out."""
    plan, room = Plan.of(steps), MAX_IN_ALL
    for path in sorted(path for path in plan.history if "/.git/" not in path):
        old, new = plan.history[path][-1].before, plan.disk[path]
        if (_exists(old) or _exists(new)) and not new.matches(old):
            before, after = _text(old, min(room, MAX_FILE)), _text(new, min(room, MAX_FILE))
            room -= len(before or "") + len(after or "")
            effect: Effect = "removes" if not _exists(new) else "edits" if _exists(old) else "creates"
            yield Compared(path=printable(path), effect=effect, before=before, after=after)


def _exists(version: Version) -> bool:
    return version.entry is not None and not version.is_folder


def _text(version: Version, most: int) -> str | None:
    data = version.read(most) if _exists(version) else b""
    try:
        return None if data is None or b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None
