"""A keeper's side of one undo or restore: plan and copy, write once the kernel has recorded that, and report."""

import os.path
import time
from collections.abc import Sequence
from typing import Any

from lockgate.capabilities.events import SetAsideFile, Undone
from lockgate.sandbox.peers import Peer
from lockgate.workers.keeper.comparing import compare
from lockgate.workers.keeper.copies import Copies
from lockgate.workers.keeper.naming import item_names, printable
from lockgate.workers.keeper.putting_back import put_back
from lockgate.workers.keeper.rewinding import CHANGED_SINCE, Step
from lockgate.workers.keeper.tree import PIECE, Entry
from lockgate.workers.keeper.undoing import Prepared, prepare
from lockgate.workers.keeper.versions import ANY_MODE, WHOLE, Differences

MAX_LISTED = 200
"""Past this many, a folder stands for what it holds."""

_Change = tuple[int, str, dict[str, Any], tuple[str, str, list[str]] | None]
"""Its id, its session and its record. For a file tool's write: the path, its SHA-256 and the folders made for it."""


class TakingBack:
    _ready: Prepared
    _owner: Copies
    _writers: dict[int, str]

    def __init__(self, kernel: Peer) -> None:
        self._kernel = kernel
        self._outcomes: dict[str, Undone] = {}
        """Of every round so far."""

    def prepare(
        self, changes: Sequence[_Change], owner: str, private: list[str], force: bool, restoring: bool, reason: str
    ) -> dict[str, object]:
        """What will be replaced goes into the copies of `owner`. A restore that only adds makes no item."""
        self._writers = {id: session for id, session, _, _ in changes}
        copies = {session: Copies(self._kernel, session) for session in (owner, *self._writers.values())}
        steps = [self._step(change, copies[change[1]]) for change in changes]
        self._owner = copies[owner]
        self._ready = ready = prepare(steps, self._owner, private, force=force, restoring=restoring)
        item = {path: pair for path, pair in ready.swaps.items() if pair[0] is None or pair[0].kind != "other"}
        is_wanted = any(found for found, _ in item.values()) if restoring else bool(item)
        paths = [path for step in steps for path in step.differences]
        return {
            "item": {"differences": item, "names": item_names(item), "reason": reason} if is_wanted else None,
            "paths": list(ready.swaps),
            "incoming": {path: (id, ready.origins[path]) for path, id in ready.sources.items() if self._gains(path)},
            "left": ready.left,
            "place": printable(os.path.commonpath([path for path in paths if path not in ready.unsaid] or paths)),
        }

    def compare(self, changes: Sequence[_Change]) -> list[str]:
        steps = [self._step(change, Copies(self._kernel, change[1])) for change in changes]
        return [one.model_dump_json() for one in compare(steps)]

    def write(self, draft: str, item: int | None) -> tuple[list[str], str, bool]:
        """The paths that could not be written, the outcome for the ledger, and whether any has changed since."""
        ready, found = self._ready, []
        faults = put_back(ready.swaps, self._owner.pieces, draft)
        reasons = ready.reasons | faults
        for path in sorted({*ready.swaps, *reasons} - ready.unsaid):
            self._outcomes[printable(path)] = one = Undone(
                session=self._writers.get(ready.sources.get(path, ready.left.get(path, -1)), self._owner.session),
                path=printable(path),
                outcome="kept" if path in reasons else "restored" if ready.swaps[path][1] else "removed",
                reason=reasons.get(path),
                set_aside=item if path in ready.swaps else None,
            )
            found.append(one)
        kinds = {one.outcome for one in found}
        status = "kept" if "kept" in kinds else "removed" if kinds == {"removed"} else "restored"
        return list(faults), status, any(one.reason == CHANGED_SINCE for one in found)

    def report(self) -> list[str]:
        def is_listed(one: Undone) -> bool:
            folder = self._outcomes.get(os.path.dirname(one.path))
            return len(self._outcomes) <= MAX_LISTED or folder is None or folder.outcome != one.outcome

        return [one.model_dump_json() for one in self._outcomes.values() if is_listed(one)]

    def _gains(self, path: str) -> bool:
        """Whether it gets content, which brings its label."""
        found, wanted = self._ready.swaps[path]
        return wanted is not None and not (found and found.is_folder and wanted.is_folder)

    def _step(self, change: _Change, copies: Copies) -> Step:
        id, _, stored, written = change
        if written is None:
            return Step(id, {path: (_entry(old), _entry(new)) for path, (old, new) in stored.items()}, copies)
        (path, digest, folders), old = written, None
        if (data := self._kernel.ask("before", id)) is not None:
            content = " ".join(copies.store(data[start : start + PIECE]) for start in range(0, len(data), PIECE))
            old = Entry("file", ANY_MODE, len(data), time.time_ns(), 0, 0, content)
        differences: Differences = dict.fromkeys(folders, (None, Entry("folder", ANY_MODE, 0, 0, 0, 0)))
        differences[path] = old, Entry("file", ANY_MODE, 0, 0, 0, 0, WHOLE + digest)
        return Step(id, differences, copies, folders)


def shown(kernel: Peer, session: str, path: str, stored: Sequence[Any]) -> str:
    """One path of an item, as an event."""
    return _shown(Copies(kernel, session), printable(path), _entry(stored[0])).model_dump_json()


def _shown(copies: Copies, path: str, entry: Entry | None) -> SetAsideFile:
    if entry is None:
        return SetAsideFile(path=path, kind="absent")
    if entry.is_folder or entry.content is None:
        return SetAsideFile(path=path, kind="folder" if entry.is_folder else "lost", mode=entry.mode)
    if entry.kind == "link":
        return SetAsideFile(path=path, kind="link", text=printable(entry.content))
    text = next(copies.pieces(entry.content), b"").decode(errors="backslashreplace")
    return SetAsideFile(path=path, kind="file", mode=entry.mode, text=text, unshown=max(entry.size - PIECE, 0))


def _entry(stored: Sequence[Any] | None) -> Entry | None:
    return None if stored is None else Entry(*stored)
