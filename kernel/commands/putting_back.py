"""What undo and restore share. In this order: set aside what will be replaced, raise labels, write, lower labels.

So whenever the kernel dies, nothing is lost and no content stands under a label that is too low for it.
"""

import contextlib
import functools
import os.path
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import trio

from lockgate.capabilities.events import SetAside, Undone
from lockgate.capabilities.labels import Label
from lockgate.kernel.calls.reach import file_label
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.policy.grants import Grant
from lockgate.kernel.programs.changes import Record, keep_item, nameable, printable
from lockgate.kernel.programs.copies import copies_of
from lockgate.kernel.sessions import Session, new_id
from lockgate.kernel.store.file_labels import Left
from lockgate.kernel.store.undo import Change
from lockgate.workers.keeper.putting_back import put_back
from lockgate.workers.keeper.rewinding import Step
from lockgate.workers.keeper.undoing import Prepared, prepare

MAX_LISTED = 200
"""Past this many, a folder stands for what it holds."""


@dataclass(frozen=True)
class Recorded:
    """A change to be taken back."""

    id: int
    session: Session
    record: Record
    label: Label
    """No less than what the change put on its files."""
    incidental: tuple[str, ...] = ()


Finish = Callable[[Recorded, set[str]], None]
"""Given the paths of a change that still stand. It is called in the transaction that records the outcome."""


async def take_back(
    kernel: Kernel,
    owner: Session,
    changes: Sequence[Recorded],
    finish: Finish,
    *,
    act: Literal["undo", "restore"],
    reason: str,
    force: bool,
) -> list[Undone]:
    """With `kernel.one_write` held. What is replaced becomes an item of `owner`, for that `reason`."""
    grant, call, by_id = owners_grant(kernel), new_id(), {change.id: change for change in changes}
    try:
        ready = await trio.to_thread.run_sync(_prepare, kernel, owner, changes, force, act == "restore")
    except OSError as error:
        raise Failure(f"nothing was put back: {error.strerror}") from None
    draft, labels = Change(kind="drafts", path="", after=call), kernel.store.file_labels
    folders = {os.path.dirname(path) for path in ready.swaps}
    with owner.change():
        item = _set_aside(grant, owner, call, reason, ready, always=act == "undo")
        owner.write(act, {"call": call}, {"path": printable(_place(ready, changes))})
        owner.begin(call)
        note = kernel.store.undo.add(owner.id, owner.vault, draft, b"\0".join(map(os.fsencode, folders)))
        lower = _raise_labels(kernel, grant, ready, by_id)
    with trio.CancelScope(shield=True):
        faults = await trio.to_thread.run_sync(_write, kernel, owner, ready, draft.draft)
    outcomes = _outcomes(ready, faults, by_id, owner, item)
    with owner.change():
        for path, (raised, had) in lower.items():
            if path not in faults and _bare(labels.settled(path)) == _bare(raised):
                labels.remove(path) if had is None else labels.put(path, had)
        for change in changes:
            paths = change.record.differences
            finish(change, {path for path in paths if path in faults or ready.left.get(path, -1) >= change.id})
        kernel.store.undo.remove(note)
        found = {one.outcome for one in outcomes}
        owner.finish(call, "kept" if "kept" in found else "removed" if found == {"removed"} else "restored")
    return outcomes


async def report(front: Front, outcomes: Sequence[Undone]) -> None:
    by_path = {one.path: one for one in outcomes}
    for one in by_path.values():
        folder = by_path.get(os.path.dirname(one.path))
        if len(by_path) <= MAX_LISTED or folder is None or folder.outcome != one.outcome:
            await front.emit(one)


def owners_grant(kernel: Kernel) -> Grant:
    """Under the last policy that could be read, since a broken one must not stand in the way of undo."""
    with contextlib.suppress(Misuse):
        kernel.rules()
    return Grant.of(kernel.policy, kernel.guards, "/", ())


def _prepare(kernel: Kernel, owner: Session, changes: Sequence[Recorded], force: bool, restoring: bool) -> Prepared:
    with contextlib.ExitStack() as stack:
        sessions = {one.id: one for one in (owner, *(change.session for change in changes))}
        copies = {id: stack.enter_context(copies_of(kernel.state_path, id, one.vault)) for id, one in sessions.items()}
        steps = [Step(one.id, one.record.differences, copies[one.session.id], one.incidental) for one in changes]
        return prepare(steps, copies[owner.id], kernel.guards.private, force=force, restoring=restoring)


def _write(kernel: Kernel, owner: Session, ready: Prepared, draft: str) -> dict[str, str]:
    try:
        with copies_of(kernel.state_path, owner.id, owner.vault) as copies:
            return put_back(ready.swaps, copies.pieces, draft)
    except (OSError, Failure) as error:
        return dict.fromkeys(ready.swaps, str(error))


def _set_aside(
    grant: Grant, owner: Session, call: str, reason: str, ready: Prepared, *, always: bool
) -> SetAside | None:
    """Unless `always`, there is no item where things are only added."""
    swaps = {path: pair for path, pair in ready.swaps.items() if pair[0] is None or pair[0].kind != "other"}
    replaced = [path for path, (found, _) in swaps.items() if found is not None]
    if not (swaps if always else replaced):
        return None
    join, stored = grant.policy.levels.join, owner.store.file_labels
    found = {path: left for path in replaced if (left := stored.get(nameable(path)))}
    had = {path: Left(functools.reduce(join, one.marks, one.label), one.overrides) for path, one in found.items()}
    each = (file_label(grant, nameable(path), had.get(path)) for path in replaced)
    label = functools.reduce(join, each, Label(level=grant.policy.levels.lowest))
    return keep_item(owner, call, reason, Record(swaps, had), label)


def _raise_labels(
    kernel: Kernel, grant: Grant, ready: Prepared, changes: dict[int, Recorded]
) -> dict[str, tuple[Left, Left | None]]:
    """Give each path a label that covers both versions. Gives that, and the label to fall to, where there is one."""
    labels, join, lower = kernel.store.file_labels, grant.policy.levels.join, {}
    written = functools.reduce(join, (one.label for one in changes.values()))
    for path, id in ready.sources.items():
        (found, wanted), record, name = ready.swaps[path], changes[id].record, nameable(path)
        if wanted is None or (found and found.is_folder and wanted.is_folder):
            continue
        now = labels.settled(name)
        had = Left(changes[id].label) if record.labels is None else record.labels.get(ready.origins[path])
        if ready.origins[path] != path:  # the policy may give its new place a lower label
            had = Left(file_label(grant, nameable(ready.origins[path]), had))
        if _bare(now) == _bare(had):
            continue
        raised = Left(join(file_label(grant, name, now), file_label(grant, name, had)), now.overrides if now else None)
        labels.put(name, raised)
        if record.labels is not None and name == path and not _owner_raised(grant, path, now, had, written):
            lower[path] = raised, had
    return lower


def _owner_raised(grant: Grant, path: str, now: Left | None, had: Left | None, written: Label) -> bool:
    """Whether the owner has since given the file a label that says more than the one that it had."""
    if now is None or now.overrides is None:
        return False
    join, earlier = grant.policy.levels.join, file_label(grant, path, had)
    if had is not None and had.overrides == now.overrides:
        earlier = join(earlier, written)  # a write raises a label that the owner set, and leaves it the owner's
    return join(earlier, now.label) != earlier


def _bare(left: Left | None) -> object:
    """As it is stored."""
    return left and (left.label.model_copy(update={"sources": ()}), left.overrides)


def _place(ready: Prepared, changes: Sequence[Recorded]) -> str:
    paths = [path for change in changes for path in change.record.differences]
    return os.path.commonpath([path for path in paths if path not in ready.unsaid] or paths)


def _outcomes(
    ready: Prepared, faults: dict[str, str], changes: dict[int, Recorded], owner: Session, item: SetAside | None
) -> list[Undone]:
    reasons, outcomes = ready.reasons | faults, []
    for path in sorted({*ready.swaps, *reasons} - ready.unsaid):
        writer = changes.get(ready.sources.get(path, ready.left.get(path, -1)))
        outcomes.append(
            Undone(
                session=writer.session.id if writer else owner.id,
                path=printable(path),
                outcome="kept" if path in reasons else "restored" if ready.swaps[path][1] else "removed",
                reason=reasons.get(path),
                set_aside=item.id if item and path in ready.swaps else None,
            )
        )
    return outcomes
