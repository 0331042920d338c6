"""Works out what undoing some steps will replace, and copies all of that first. Only copies are written. It blocks."""

import os.path
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from lockgate.workers.keeper import disk
from lockgate.workers.keeper.repositories import Repositories
from lockgate.workers.keeper.rewinding import NO_COPY, Move, Plan, Step, inside
from lockgate.workers.keeper.tree import MAX_ENTRIES, Entry
from lockgate.workers.keeper.versions import UNKNOWN, Differences, Pieces, Version, above, unlocked

_NEW_FOLDER = Entry("folder", 0o755, 0, 0, 0, 0)


@dataclass(frozen=True)
class Prepared:
    swaps: Differences
    """Each path as it is and as it is to be, both with their content in the copies."""
    sources: dict[str, int]
    """The step from which each new version comes."""
    origins: dict[str, str]
    """The path that each new version had."""
    left: dict[str, int]
    """For each path that does not go all the way back, the newest step that still stands."""
    reasons: dict[str, str]
    unsaid: set[str]
    """Folders that come or go only with what they hold."""


def prepare(
    steps: Sequence[Step], copies: Pieces, private: Collection[str], *, force: bool, restoring: bool = False
) -> Prepared:
    """`private` paths are never written. In `restoring`, a version that replaced nothing known replaces anything."""
    plan = Plan.of(steps)
    unsaid = {path for step in steps for path in step.incidental}
    unsaid -= {path for step in steps for path in step.differences if path not in step.incidental}

    def rewind(path: str) -> None:
        plan.rewind(path, force=force and path not in unsaid)

    with unlocked(plan.history, plan.disk):
        forced = {path for path, moves in plan.history.items() if restoring and moves[0].after.entry == UNKNOWN}
        repositories = Repositories(plan, forced.__contains__)
        in_units = {path for paths in repositories.units.values() for path in paths}
        for path in plan.history.keys() - in_units:
            rewind(path)
        repositories.rewind(rewind, copies)
        _keep_only_copies(plan, in_units)
        if restoring:
            _put_elsewhere(plan, repositories.units, private)
        _keep_off(plan, private)
        swaps = _copy(plan, copies)
        _keep_full_folders(plan, lambda path: path in unsaid or (path in in_units and plan.result(path).entry is None))
        made = _make_way(plan)
    for path in unsaid & plan.left.keys():
        plan.drop(path)
    swaps = {path: swaps[path] for path in plan.wanted} | dict.fromkeys(made, (None, _NEW_FOLDER))
    sources = {path: move.step for path, move in plan.wanted.items()}
    origins = {path: move.before.path for path, move in plan.wanted.items()}
    left = {path: moves[0].step for path, moves in plan.standing.items() if path not in unsaid} | plan.left
    return Prepared(swaps, sources, origins, left, plan.reasons, unsaid | made)


def _put_elsewhere(plan: Plan, units: Collection[str], private: Collection[str]) -> None:
    """A file that cannot have its place goes into its repository's `lockgate` folder, or beside what blocks it."""
    for path in sorted({*plan.history, *plan.standing}):
        move = plan.moves(path)[-1]
        if move.before.entry is None or move.before.is_folder or not move.before.can_be_made or inside([path], private):
            continue
        ways = [folder for folder in above(path) if plan.result(folder).entry and not plan.result(folder).is_folder]
        if path in plan.standing and not (path in plan.wanted or plan.disk[path].matches(move.before)):
            place = next((folder for folder in above(path) if folder in units), path)
        elif path in plan.wanted and (ways or (plan.disk[path].is_folder and not _will_be_empty(plan, path))):
            place = ways[-1] if ways else path
        else:
            continue
        is_repository = place in units and plan.result(place).is_folder
        other = f"{place}/lockgate/restored-{move.step}" if is_repository else f"{place}.restored-{move.step}"
        if plan.disk[copy := other + path.removeprefix(place)].entry is None:
            plan.wanted[copy] = move


def _keep_only_copies(plan: Plan, in_units: Collection[str]) -> None:
    """A file that was moved, and of which no copy was kept, must not go from its new place too."""

    def identity(entry: Entry | None) -> object:
        return entry and (entry.inode, entry.size, entry.modified)

    lost = {identity(plan.history[path][-1].before.entry) for path, why in plan.reasons.items() if why == NO_COPY}
    for path in [path for path in plan.wanted if plan.disk[path].is_file and identity(plan.disk[path].entry) in lost]:
        if path not in in_units:
            plan.keep(path, "it was moved here, and no other copy of it was kept")


def _keep_off(plan: Plan, private: Collection[str]) -> None:
    """Nor may anything but a folder stand on the way to them. Case is ignored, since some file systems have none."""
    places = tuple(path.lower() + "/" for path in private)
    way = {folder.lower() for path in private for folder in above(path)}
    for path in list(plan.wanted):
        if (path.lower() + "/").startswith(places) or (path.lower() in way and not plan.result(path).is_folder):
            plan.keep(path, "it is Lockgate's own policy, state or secrets")


def _copy(plan: Plan, copies: Pieces) -> Differences:
    """What cannot be set aside is not replaced."""
    swaps: Differences = {}
    for path, move in list(plan.wanted.items()):
        try:
            swaps[path] = plan.disk[path].kept_in(copies), _whole(move).kept_in(copies)
        except OSError as error:
            plan.keep(path, str(error.strerror))
    return swaps


def _whole(move: Move) -> Version:
    """A copy that is gone is found out now, before anything has been removed to make room for it."""
    for _ in move.before.pieces() if move.before.is_file else ():
        pass
    return move.before


def _keep_full_folders(plan: Plan, is_incidental: Callable[[str], bool]) -> None:
    explained = {folder for path in plan.reasons for folder in above(path)}
    filled = {folder for path in plan.wanted if plan.result(path).entry for folder in above(path)}
    for path in sorted(plan.wanted, reverse=True):
        goes = plan.disk[path].is_folder and not plan.result(path).is_folder
        if goes and (path in filled or not _will_be_empty(plan, path)):
            if is_incidental(path):
                plan.drop(path)
            else:
                plan.keep(path, None if path in explained else "it holds something else now")
                explained.update(above(path))


def _will_be_empty(plan: Plan, folder: str) -> bool:
    try:
        held = [f"{folder}/{name}" for name, _ in disk.entries(folder, MAX_ENTRIES)]
    except OSError:
        return False
    return all(path in plan.wanted and plan.result(path).entry is None for path in held)


def _make_way(plan: Plan) -> set[str]:
    """Gives the folders that must be made to hold what comes back."""
    made: set[str] = set()
    for path in sorted(plan.wanted):
        if plan.result(path).entry is not None and not plan.result(os.path.dirname(path)).is_folder:
            missing = [folder for folder in above(path) if not plan.result(folder).is_folder]
            if any(plan.result(folder).entry or folder in plan.wanted for folder in missing):
                plan.keep(path, "a link or a file stands where its folder was")
            else:
                made.update(missing)
    return made
