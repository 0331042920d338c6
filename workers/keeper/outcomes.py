"""What a call did to its folders, as the kernel stores it and as the model and the person are told."""

import datetime
import functools
from collections.abc import Iterable, Sequence

from lockgate.capabilities.scopes import beneath
from lockgate.sandbox.peers import Peer
from lockgate.sandbox.programs.autorun import Autorun
from lockgate.sandbox.programs.layout import outermost
from lockgate.workers.keeper import journals, old_snapshots
from lockgate.workers.keeper.copies import Copies
from lockgate.workers.keeper.folders import everything
from lockgate.workers.keeper.journals import Outcome
from lockgate.workers.keeper.naming import item_names, printable
from lockgate.workers.keeper.versions import UNKNOWN, Differences

MAX_NAMED = 12
RUNS_LATER = "other programs run or obey what is there, outside the sandbox"
ITEM_NUMBER = "\0"
"""The kernel puts the item's number in its place. No path can hold it."""


def read_journal(
    kernel: Peer, session: str, journal: str, roots: list[str], in_history: list[str], folder: str
) -> dict[str, object]:
    outcome = journals.read(journal, Copies(kernel, session), functools.partial(everything, roots))
    last = outcome.differences
    edited = {path: repr(left.stamp) for path in in_history if (left := last.get(path, (None, None))[1])}
    return _for_kernel(outcome, _notes(outcome, folder)) | {"edited": edited}


def recover(
    kernel: Peer, session: str, journal: str | None, roots: list[str], whole: bool, decided: str | None
) -> dict[str, object]:
    """Unless the journal is sure to be `whole`, all that has changed since `decided` is taken for the call's work."""
    copies, outcome = Copies(kernel, session), Outcome()
    if journal is not None:
        outcome = journals.read(journal, copies, functools.partial(everything, roots))
    if not whole:
        entries, found = everything(roots), Differences()
        started = int(datetime.datetime.fromisoformat(decided).timestamp() - 1) * 10**9 if decided else 0
        outcome.written += journals.changed_since(entries.items(), started)
        for root in roots if journal is None else ():
            inside = {path: entry for path, entry in entries.items() if beneath(path, root)}
            found |= old_snapshots.differences(copies, root, inside)
        outcome.parts += [found] if found else []
    return _for_kernel(outcome, [printable(_found(session, roots, outcome, whole=whole))] if roots else [])


def _for_kernel(outcome: Outcome, notes: list[str]) -> dict[str, object]:
    """Each part comes with the paths to label once it is stored: what a later part replaced may hold its work."""
    *earlier, last = outcome.parts or [{}]
    parts = [(one, [path for path, (_, left) in one.items() if left and not left.is_folder]) for one in earlier]
    item = {path: (entry, UNKNOWN) for path, entry in outcome.set_aside.items()}
    return {
        "parts": [*parts, (last, outcome.written)],
        "set_aside": {"differences": item, "names": item_names(item), "reason": RUNS_LATER} if item else None,
        "put_back": [printable(path) for path in outcome.put_back],
        "notes": notes,
    }


def _found(session: str, roots: Sequence[str], outcome: Outcome, *, whole: bool) -> str:
    count = len({*outcome.differences, *outcome.written})
    cut_short = f"A command of session {session} was cut short in {', '.join(roots)}."
    undo = f" `lockgate undo {session}` takes back that session's changes." if outcome.differences else ""
    if not whole:
        doubted = f"{cut_short} Its record is incomplete, so the {count:,} paths changed since are taken for its work."
        autorun = [path for path in outcome.written if Autorun().role(path)][:MAX_NAMED]
        return doubted + (f" Other programs run these, so check them: {', '.join(autorun)}." if autorun else "") + undo
    changed = {0: "nothing", 1: "1 path"}.get(count, f"{count:,} paths")
    return f"{cut_short} It had changed {changed}, and your files are left as they are.{undo}"


def _notes(outcome: Outcome, folder: str) -> list[str]:
    def named(paths: Iterable[str]) -> str:
        tops = sorted(outermost(paths), key=lambda path: path.split("/"))
        shown = [printable(path.removeprefix(f"{folder}/"))[:300] for path in tops]
        return ", ".join(shown[:MAX_NAMED]) + (f" and {len(shown) - MAX_NAMED:,} more" if shown[MAX_NAMED:] else "")

    notes = []
    if outcome.set_aside:
        notes += [
            f"Set aside the change to {named(outcome.set_aside)}, because {RUNS_LATER}. The person has been told that "
            f"`lockgate restore {ITEM_NUMBER}` puts it in place. If git shows it as changed, leave that out of commits."
        ]
    if outcome.put_back:
        notes += [f"Put back {named(outcome.put_back)}, which only the person may remove, because {RUNS_LATER}."]
    if outcome.not_put_back:
        notes += [f"Removed, and could not be put back; tell the person to check: {named(outcome.not_put_back)}"]
    return notes
