"""What undo and restore share. In this order: set aside what will be replaced, raise labels, write, lower labels.

So whenever the kernel dies, nothing is lost and no content stands under a label that is too low for it.
"""

import functools
import os.path
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import trio

from lockgate.capabilities.control import Reported, Undone
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.grants import Grant, grant_of
from lockgate.capabilities.labels import Label, StoredLabel
from lockgate.capabilities.reach import file_label
from lockgate.capabilities.stored.record import new_id
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs import copies
from lockgate.kernel.programs.changes import Item, Record, keep_item, nameable
from lockgate.kernel.programs.keepers import checked
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.undo import Change
from lockgate.sandbox.peers import Peer

Made = TypeVar("Made")


class _Written(NamedTuple):
    faults: set[str]
    status: Literal["kept", "removed", "restored"]
    changed_since: bool


@dataclass(frozen=True)
class Recorded:
    """A change to be taken back."""

    id: int
    session: Session
    record: Record
    label: Label
    """No less than what the change put on its files."""
    written: Change | None = None
    """A file tool's write. Its record then has only the paths."""


@dataclass
class _Plan:
    item: Item | None
    """What will be replaced. It is already in the copies."""
    paths: list[str]
    incoming: dict[str, tuple[int, str]]
    """Each path that gets content, with the change that it comes from and the path that it had."""
    left: dict[str, int]
    """For each path that does not go all the way back, the newest change that still stands."""
    place: str


class TakingBack:
    """One command's keeper, which may write the recorded paths and no others."""

    def __init__(self, kernel: Kernel) -> None:
        # A broken policy must not stand in the way of undo, so the last that could be read serves.
        self._kernel, self.grant = kernel, grant_of(kernel.table, "/", ())
        self._keeper, self._has_written = kernel.keepers.fresh(self.grant.table.sandbox, b"write"), False
        self.close = self._keeper.stop

    async def round(
        self,
        owner: Session,
        changes: Sequence[Recorded],
        finish: Callable[[Recorded, set[str]], None],
        act: Literal["undo", "restore"],
        reason: str,
        force: bool,
    ) -> bool:
        """With `kernel.one_write` held. Gives whether a path was kept because it had changed since.

        What is replaced becomes an item of `owner`, for that `reason`. `finish` is given the paths of each change
        that still stand, in the transaction that records the outcome.
        """
        store, labels, by_id = self._kernel.store, self._kernel.store.file_labels, {one.id: one for one in changes}
        draft = Change(kind="drafts", path="", after=(call := new_id()))
        bounds = {"writable": [path for one in changes for path in one.record.differences], "draft": draft.draft}

        def prepare(keeper: Peer, warden: Peer) -> _Plan:
            order = owner.id, self.grant.guards.private, force, act == "restore", reason
            plan = checked(_Plan, self._ask(keeper, "prepare", owner, changes, *order))
            if not warden.ask(
                "may_write", [*plan.paths, *plan.incoming, *(plan.item.differences if plan.item else ())]
            ):
                raise ValueError("it names a path that was not recorded")
            return plan

        def write(keeper: Peer, warden: Peer) -> _Written:
            with copies.serving(self._kernel.state_path, {owner.id: owner.vault}) as table:
                return checked(_Written, keeper.ask("write", draft.draft, item, table=table))

        plan = await self._work("nothing was put back", bounds, prepare)
        with owner.change():
            item = plan.item and _set_aside(self.grant, owner, call, plan.item)
            owner.write(act, {"call": call}, {"path": plan.place})
            owner.begin(call)
            folders = b"\0".join({os.fsencode(os.path.dirname(path)) for path in plan.paths})
            note = store.undo.keep(owner.id, draft, folders)
            lower = _raise_labels(self._kernel, self.grant, plan, by_id)
        # If this fails the intent stays unmatched, so it is settled as after a crash.
        with trio.CancelScope(shield=True):
            faults, status, changed_since = await self._work(f"the {act} was cut short; run it again", bounds, write)
        with owner.change():
            for path, (raised, had) in lower.items():
                if path not in faults and _bare(labels.settled(path)) == _bare(raised):
                    labels.remove(path) if had is None else labels.put(path, had)
            for one in changes:
                finish(
                    one,
                    {path for path in one.record.differences if path in faults or plan.left.get(path, -1) >= one.id},
                )
            store.undo.remove(note)
            owner.finish(call, status)
        self._has_written = True
        return changed_since

    async def compare(self, owner: Session, changes: Sequence[Recorded], front: Front) -> None:
        bounds = {"readable": [path for one in changes for path in one.record.differences]}
        for file in await self._work("no diff", bounds, lambda keeper, _: self._ask(keeper, "compare", owner, changes)):
            await front.emit(Reported(parts=(self._kernel.secrets.strike_json(str(file).encode()).decode(),)))

    def _ask(self, keeper: Peer, job: str, owner: Session, changes: Sequence[Recorded], *more: object) -> Any:
        """The keeper can fetch what these changes replaced, and no others."""
        files = {one.id: (it := one.written) and (it.path, it.after, it.folders) for one in changes}
        steps = [(one.id, one.session.id, one.record.differences, files[one.id]) for one in changes]
        before = {"before": lambda id: files[id] and trio.from_thread.run_sync(owner.store.undo.before, id)}
        vaults = {one.id: one.vault for one in (owner, *(change.session for change in changes))}
        with copies.serving(self._kernel.state_path, vaults) as table:
            return keeper.ask(job, steps, *more, table={**table, **before})

    async def report(self, front: Front) -> None:
        if self._has_written:
            for event in await self._work(
                "it was done", None, lambda keeper, _: checked(list[str], keeper.ask("report"))
            ):
                await front.emit(Undone.model_validate_json(event))

    async def _work(self, meaning: str, bounds: dict[str, Any] | None, job: Callable[[Peer, Peer], Made]) -> Made:
        try:
            return await self._keeper.work(self.grant.guards, bounds, job)
        except OSError as error:
            raise Failure(f"{meaning}: {error.strerror}") from None


def _set_aside(grant: Grant, owner: Session, call: str, item: Item) -> int:
    join, stored = grant.table.levels.join, owner.store.file_labels
    replaced = [path for path, (found, _) in item.differences.items() if found is not None]
    found = {path: left for path in replaced if (left := stored.get(nameable(path)))}
    had = {
        path: StoredLabel(functools.reduce(join, one.marks, one.label), one.overrides) for path, one in found.items()
    }
    each = (file_label(grant, nameable(path), had.get(path)) for path in replaced)
    return keep_item(owner, call, item, had, functools.reduce(join, each, Label(level=grant.table.levels.lowest))).id


def _raise_labels(
    kernel: Kernel, grant: Grant, plan: _Plan, changes: dict[int, Recorded]
) -> dict[str, tuple[StoredLabel, StoredLabel | None]]:
    """Give each path a label that covers both versions. Gives that, and the label to fall to, where there is one."""
    labels, join, lower = kernel.store.file_labels, grant.table.levels.join, {}
    written = functools.reduce(join, (one.label for one in changes.values()))
    for path, (id, origin) in plan.incoming.items():
        record, name = changes[id].record, nameable(path)
        now, had = (
            labels.settled(name),
            StoredLabel(changes[id].label) if record.labels is None else record.labels.get(origin),
        )
        if origin != path:  # the policy may give its new place a lower label
            had = StoredLabel(file_label(grant, nameable(origin), had))
        if _bare(now) == _bare(had):
            continue
        raised = StoredLabel(
            join(file_label(grant, name, now), file_label(grant, name, had)), now.overrides if now else None
        )
        labels.put(name, raised)
        is_recorded = record.labels is not None and name == path and origin in record.differences
        if is_recorded and not _owner_raised(grant, path, now, had, written):
            lower[path] = raised, had
    return lower


def _owner_raised(grant: Grant, path: str, now: StoredLabel | None, had: StoredLabel | None, written: Label) -> bool:
    """Whether the owner has since given the file a label that says more than the one that it had."""
    if now is None or now.overrides is None:
        return False
    join, earlier = grant.table.levels.join, file_label(grant, path, had)
    if had is not None and had.overrides == now.overrides:
        earlier = join(earlier, written)  # a write raises a label that the owner set, and leaves it the owner's
    return join(earlier, now.label) != earlier


def _bare(left: StoredLabel | None) -> object:
    """As it is stored."""
    return left and (left.label.model_copy(update={"sources": ()}), left.overrides)
