"""Undo takes a git repository back as one unit, call by call, and stops just after the person's last work in it.

A unit is an outermost repository folder, with the submodules and worktrees that it keeps inside it.
No sound object is removed from a repository that stays. Force changes none of this. All of it blocks.
"""

import contextlib
import functools
import os.path
from collections.abc import Callable, Iterator

from lockgate.workers.keeper import disk, object_stores
from lockgate.workers.keeper.git_index import read_index
from lockgate.workers.keeper.object_stores import MAX_READ, lacking, named_by
from lockgate.workers.keeper.rewinding import CHANGED_SINCE, Plan, inside
from lockgate.workers.keeper.salvaging import TIPS, salvage
from lockgate.workers.keeper.tree import MAX_ENTRIES
from lockgate.workers.keeper.versions import Pieces, Version, above

WORKED_IN = "the repository has been worked in since, so it stays as that work left it"
PRUNED = "git has since removed objects that the repository's earlier state needs, so it goes no further back"
BELONGS = "it belongs to a repository that stays"

_SCRATCH = ("FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG")


class Repositories:
    def __init__(self, plan: Plan, forced: Callable[[str], bool]) -> None:
        """`forced` paths are replaced whatever they hold."""
        self._plan, self._forced = plan, forced
        self._holding = {folder for path in plan.history for folder in above(path)}
        """These were folders, even if they have gone and no record says so."""
        self._is_repository = functools.cache(self._looks_like_one)
        self._stops: dict[str, str] = {}
        """Each unit, `.git` file or working folder that does not go all the way back, and why."""
        self.units: dict[str, list[str]] = {}
        """The changed paths of each."""
        for path in plan.history:
            if around := self._around(path):
                self.units.setdefault(around[-1], []).append(path)

    def rewind(self, rewind_other: Callable[[str], None], copies: Pieces) -> None:
        """After `rewind_other` has been given each path that is in no unit. It gets those again that stop sooner."""
        plan, pending = self._plan, set(self.units)
        while pending:
            for unit in pending:
                while stop := self._rewind_unit(unit):
                    self._stop(unit, *stop)
            pending = set()
            while stopped := [path for place, step in self._ties() for path in self._stop(place, step, BELONGS)]:
                for path in stopped:
                    if around := self._around(path):
                        pending.add(around[-1])
                    elif path in plan.history:
                        rewind_other(path)
        for unit in self.units:
            if self._salvage(unit, copies) and unit in self._stops:
                self._stops[unit] += f"; `git for-each-ref {TIPS}` lists the commits that its refs were moved from"
        for place in self._stops:
            if not any(folder in self._stops for folder in above(place)):
                reasons = (self._stops[one] for one in inside(self._stops, {place}) if self._stops[one] != BELONGS)
                plan.reasons[place] = next(reasons, BELONGS)

    def _stop(self, place: str, step: int, reason: str) -> list[str]:
        """Let that step stand there, with all before it. Gives the paths for which that is new."""
        stopped = [path for path in inside(self._plan.history, {place}) if self._plan.stop(path, step)]
        if stopped:
            self._stops[place] = reason
        return stopped

    def _rewind_unit(self, unit: str) -> tuple[int, str] | None:
        """Plan to take back every step that does not stand yet, or give one that must stand, and why."""
        plan, paths, others = self._plan, self.units[unit], []
        for path in paths:
            plan.drop(path)
        objects = [path for path in paths if self._is_object(path) and plan.moves(path)]
        objects = [path for path in objects if self._made_by(self._around(path)[0]) is None]
        object_stores.mend(plan, objects)
        for path in paths:
            if path in plan.history and not self._is_object(path):
                plan.rewind(path, force=self._forced(path) or os.path.basename(path) in _SCRATCH, same=_same)
                others.append(path)
        faults = {path: plan.reasons[path] for path in others if path in plan.reasons}
        worked = [plan.left[path] for path in faults if faults[path] == CHANGED_SINCE]
        if worked := worked + [step for path in others if (step := self._worked_after(path)) is not None]:
            return max(worked), WORKED_IN
        if faults and plan.disk[unit].is_folder:
            path = min(faults, key=lambda path: plan.history[path][-1].step)
            return plan.history[path][
                -1
            ].step, f"part of the repository cannot be put back, so it stays: {faults[path]}"
        if pruned := [plan.wanted[path].step for path in others if path in plan.wanted and self._lacks_objects(path)]:
            return min(pruned), PRUNED
        for repository in {self._around(path)[0] for path in paths}:
            if (step := self._made_by(repository)) is not None:
                try:
                    paths += set(object_stores.remove_all(plan, repository, step)).difference(paths)
                except OSError as error:
                    return step, f"the repository cannot be listed, so it stays: {error.strerror}"
        return None

    def _worked_after(self, path: str) -> int | None:
        """A step after which there is work beside a path, in files that the step did not touch."""
        plan = self._plan
        places = (path, *above(path))
        made = next((step for place in places if (step := self._made_by(place)) is not None), None)
        if made is not None and plan.made_by(path) is not None and plan.disk[path].is_folder:
            with contextlib.suppress(OSError):
                held = (f"{path}/{name}" for name, _ in disk.entries(path, MAX_ENTRIES))
                return made if any(one not in plan.history for one in held) else None
            return made
        if made is not None and plan.history[path][-1].step > made and plan.history[path][-1].before.entry:
            return made
        if os.path.basename(path) != "index" or path not in plan.wanted:
            return None
        staged, log = plan.wanted[path], f"{os.path.dirname(path)}/logs/HEAD"
        first = plan.history[log][-1] if log in plan.history else None
        moved = plan.disk[log].entry if first is None else first.before.entry if first.step > staged.step else None
        entry = staged.after.entry
        return staged.step if moved and entry and entry.inode and moved.modified > entry.modified else None

    def _lacks_objects(self, path: str) -> bool:
        """What was removed together with all the objects comes back as it was, whole or not."""
        plan, repository = self._plan, self._around(path)[0]
        store = f"{repository}/objects"
        removals = [move.step for move in plan.history.get(store, ()) if move.before.is_folder]
        if not plan.result(store).is_folder or plan.wanted[path].step in removals:
            return False
        needed = named_by(plan.result(path), repository)
        return bool(needed and lacking(plan, repository, needed - named_by(plan.disk[path], repository)))

    def _salvage(self, unit: str, copies: Pieces) -> bool:
        plan, kept = self._plan, False
        standing: dict[str, list[str]] = {}
        for path in filter(plan.standing.__contains__, self.units[unit]):
            standing.setdefault(self._around(path)[0], []).append(path)
        for repository, paths in sorted(standing.items()):
            is_new = any(move.after.entry is None for move in plan.moves(f"{repository}/HEAD"))
            for path in filter(self._is_object, paths):
                is_shallow = path == f"{repository}/shallow" and path not in plan.history and not is_new
                if is_shallow or not plan.result(f"{repository}/HEAD").is_file:
                    plan.drop(path)
            kept |= salvage(plan, repository, paths, copies)
        return kept

    def _ties(self) -> list[tuple[str, int]]:
        """A `.git` file and its repository stay together, and with them a working folder that the session made."""
        plan, ties = self._plan, []
        for path in [path for path in {*plan.history, *plan.standing} if os.path.basename(path) == ".git"]:
            for target in self._pointed_at(path):
                ties += [(path, move.step) for move in plan.standing.get(target, ())[:1]]
                made, around = self._made_by(target), self._around(target)
                if made is not None and around and path in plan.left and plan.disk[path].is_file:
                    ties.append((around[-1], made))
            folder = os.path.dirname(path)
            if any(move.after.is_folder and not move.before.is_folder for move in plan.moves(folder)[-1:]):
                ties += [(folder, move.step) for move in plan.standing.get(path, ())[-1:] if not move.before.entry]
        return ties

    def _pointed_at(self, path: str) -> set[str]:
        versions = (self._plan.disk[path], *(move.before for move in self._plan.moves(path)))
        texts = (version.read(8192) or b"" for version in versions)
        targets = (os.fsdecode(text[8:].rstrip(b"\r\n")) for text in texts if text.startswith(b"gitdir: "))
        return {os.path.normpath(os.path.join(os.path.dirname(path), target)) for target in targets}

    def _made_by(self, folder: str) -> int | None:
        """The step that made this repository, or this worktree's part of one, if that step is to be taken back."""
        plan = self._plan
        if self._is_repository(folder):
            return plan.made_by(folder) or plan.made_by(f"{folder}/objects")
        is_worktree = os.path.basename(os.path.dirname(folder)) == "worktrees" and f"{folder}/commondir" in plan.history
        return plan.made_by(folder) if is_worktree else None

    def _is_object(self, path: str) -> bool:
        """Large files and the `shallow` list count, unless their repository goes."""
        repository = self._around(path)[0]
        name = path.removeprefix(repository + "/").partition("/")[0]
        return name == "objects" or (name in ("lfs", "shallow") and self._made_by(repository) is None)

    def _around(self, path: str) -> list[str]:
        """The repositories that hold a path, innermost first."""
        return list(filter(self._is_repository, (path, *above(path))))

    def _looks_like_one(self, folder: str) -> bool:
        """Now, or at any time in the records."""

        def versions(path: str) -> Iterator[Version]:
            yield self._plan.disk[path]
            for move in self._plan.moves(path):
                yield from (move.before, move.after)

        def existed(name: str) -> bool:
            return f"{folder}/{name}" in self._holding or any(one.entry for one in versions(f"{folder}/{name}"))

        is_known = any(one.is_folder for one in versions(folder))
        if not (is_known or folder in self._holding):
            return False
        names = ("objects", "refs", "HEAD") if is_known else ("objects", "refs")
        return os.path.basename(folder) == ".git" or all(map(existed, names))


def _same(now: Version, recorded: Version) -> bool:
    """A mere `git status` rewrites the index, so only its entries count."""
    if now.matches(recorded):
        return True
    if os.path.basename(now.path) != "index":
        return False
    one, other = read_index(now.read(MAX_READ)), read_index(recorded.read(MAX_READ))
    return one is not None and other is not None and one.entries == other.entries
