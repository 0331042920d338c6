"""What the state folder holds, the order to prune it, and the lock that keeps an open session from being pruned."""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator

from lockgate.capabilities.control import Prunable, Prune, Pruned
from lockgate.capabilities.events import Finding
from lockgate.capabilities.policy import Table
from lockgate.client.connection import Connection, UsageError, build
from lockgate.client.durations import seconds_in
from lockgate.wording import count, size_words

KINDS: dict[Prunable, str] = {"undo": "undo copies", "transcript": "transcripts"}
LARGE = 1_000_000_000
"""Past this many bytes that nothing will prune, `doctor` makes a note of it."""


async def prune(
    connection: Connection, older_than: str | float | None, only: Prunable | None, *, dry_run: bool
) -> list[Pruned]:
    if only is not None and only not in KINDS:
        raise UsageError(f"{only!r} is not something to prune; choose from {', '.join(KINDS)}")
    if older_than is None:
        ages = (await connection.table()).prune_after
    else:
        ages = dict.fromkeys(KINDS, seconds_in(older_than))
    chosen = {what: seconds for what, seconds in ages.items() if only in (None, what)}
    return await connection.collect(build(Prune, unused_for=chosen, show=dry_run), Pruned)


def size_on_disk(folder: str) -> int:
    """No link is followed. What goes or cannot be read while it is counted is left out."""
    size = 0
    for top, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(top, name)).st_blocks * 512
    return size


def sizes_by_kind(found: Iterable[Pruned]) -> dict[Prunable, int]:
    sizes = dict.fromkeys(KINDS, 0)
    for one in found:
        sizes[one.what] += one.size
    return sizes


async def findings(connection: Connection, table: Table, state: str) -> list[Finding]:
    """For `doctor`."""
    found = [Finding(area="state", name="size", grade="ok", detail=size_words(size_on_disk(state)))]
    for what, size in sizes_by_kind(await prune(connection, 0, None, dry_run=True)).items():
        if (seconds := table.prune_after.get(what)) is None:
            kept = f"kept until you run `lockgate prune` or set `keep_{what}_days` in [ledger]"
        else:
            kept = f"kept for {count(round(seconds / 86_400), 'day')} after a session's last use"
        large = size > LARGE and seconds is None and table.keep_days is None
        detail = f"{size_words(size)}, {kept}"
        found.append(Finding(area="state", name=KINDS[what], grade="note" if large else "ok", detail=detail))
    return found


@contextlib.contextmanager
def kept_open(state: str, session: str) -> Iterator[None]:
    """No kernel prunes the session during the block. It is for one session at a time in a process."""
    with open(os.open(os.path.join(state, "open.lock"), os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        fcntl.lockf(file, fcntl.LOCK_SH, 1, int(session, 16))
        yield
