"""Undo takes a git repository back as one unit, or leaves it as it is, so that it is always whole.

A unit is an outermost repository folder, with the submodules and worktrees that it keeps inside it.
No object is removed from a repository that stays. Force changes none of this. All of it blocks.
"""

import contextlib
import functools
import os.path
import re
from collections.abc import Callable, Iterator

from lockgate.kernel.brokers import disk
from lockgate.kernel.programs.git_index import read_index
from lockgate.kernel.programs.objects import has_object, is_damaged, lists_object
from lockgate.kernel.programs.rewinding import CHANGED_SINCE, Plan, inside
from lockgate.kernel.programs.tree import MAX_ENTRIES
from lockgate.kernel.programs.versions import Version, above

MAX_READ = 256 * 1024 * 1024

WORKED_IN = "the repository has been worked in since, so it stays as it is; git can take back what it holds"
PRUNED = "git has since removed objects that the repository's earlier state needs, so it stays as it is"
BELONGS = "it belongs to a repository that stays"

_SCRATCH = ("FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG")
_NAMES_OBJECTS = re.compile(r"(worktrees/[^/]+/)?(HEAD|packed-refs|refs/.*|logs/.*)", re.DOTALL)
_IDS = re.compile(rb"^\^?([0-9a-f]{40,64})(?: ([0-9a-f]{40,64}) )?", re.MULTILINE)


class Repositories:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_repository = functools.cache(self._looks_like_one)
        self.units: dict[str, list[str]] = {}
        """The changed paths of each."""
        for path in plan.history:
            if around := self._around(path):
                self.units.setdefault(around[-1], []).append(path)

    def rewind(self, forced: Callable[[str], bool]) -> None:
        """After every other path. `forced` paths are replaced whatever they hold."""
        plan, kept = self._plan, {}
        for unit, paths in self.units.items():
            if reason := self._rewind_unit(unit, paths, forced):
                kept[unit] = reason
        pointers = {path: targets for path in plan.history if (targets := self._pointed_at(path))}
        done: dict[str, str] = {}
        while kept := {path: reason for path, reason in kept.items() if path not in done}:
            done |= kept
            self._keep(kept)
            kept = self._tied_to(done, pointers)
        for path in set(done) - {path for path in done if any(folder in done for folder in above(path))}:
            reasons = (done[one] for one in inside(done, {path}) if done[one] != BELONGS)
            plan.reasons[path] = next(reasons, BELONGS)

    def _rewind_unit(self, unit: str, paths: list[str], forced: Callable[[str], bool]) -> str | None:
        """Why it must stay as it is, if it must."""
        plan = self._plan
        for path in paths:
            if self._is_object(path):
                self._rewind_object(path)
            else:
                plan.rewind(path, force=forced(path) or os.path.basename(path) in _SCRATCH, same=self._same)
        faults = [plan.reasons[path] for path in paths if path in plan.reasons]
        if CHANGED_SINCE in faults or any(map(self._has_moved_on, paths)):
            return WORKED_IN
        if not plan.disk[unit].is_folder:
            return None
        if faults:
            return f"part of the repository cannot be put back, so it stays as it is: {faults[0]}"
        return PRUNED if any(map(self._lacks_objects, filter(plan.wanted.__contains__, paths))) else None

    def _rewind_object(self, path: str) -> None:
        """It comes back if it was removed or spoilt, and goes only if it is no object at all."""
        plan, now = self._plan, self._plan.disk[path]
        moves = [move for move in plan.history[path] if move.before.entry is not None]
        if now.entry is None:
            if moves and moves[-1].before.can_be_made:
                plan.wanted[path] = moves[-1]
        elif os.path.basename(path) != "shallow" and (moves or (now.is_file and is_damaged(path, now.pieces()))):
            plan.rewind(path, force=False)
            if path in plan.left or (moves and plan.result(path).entry is None):
                plan.drop(path)

    def _same(self, now: Version, recorded: Version) -> bool:
        """A mere `git status` rewrites the index, so only its entries count."""
        if now.matches(recorded):
            return True
        if os.path.basename(now.path) != "index" or not (now.entry and recorded.entry and recorded.is_file):
            return False
        one, other = read_index(now.read(MAX_READ)), read_index(recorded.read(MAX_READ))
        if one is None or other is not None:
            return one is not None and other is not None and one.entries == other.entries
        # With no copy to compare it with, it must hold nothing new that the session did not put in the repository.
        history, repository = self._plan.history, self._around(now.path)[0]
        first = read_index(history[now.path][-1].before.read(MAX_READ))
        new = {id for _, _, id, _ in set(one.entries).difference(first.entries if first else ())} & one.objects()
        ours = all(f"{repository}/objects/{id[:2]}/{id[2:]}" in history for id in new)
        return one.is_a_tree or (ours and now.entry.size == recorded.entry.size)

    def _has_moved_on(self, path: str) -> bool:
        """Whether there is later work beside a path, in files that the session did not touch."""
        plan = self._plan
        if plan.was_made(path) and any(map(self._goes, [path, *self._around(path)])):
            with contextlib.suppress(OSError):
                return any(f"{path}/{name}" not in plan.history for name, _ in disk.entries(path, MAX_ENTRIES))
            return True
        if os.path.basename(path) != "index" or path not in plan.wanted:
            return False
        log, staged = f"{os.path.dirname(path)}/logs/HEAD", plan.wanted[path].after.entry
        moved = None if log in plan.history else plan.disk[log].entry
        return bool(moved and staged and staged.inode and moved.modified > staged.modified)

    def _lacks_objects(self, path: str) -> bool:
        plan, around = self._plan, self._around(path)
        if not plan.disk[f"{around[0]}/objects"].is_folder:
            return False
        needed = _named(plan.result(path), around[0])
        needed -= _named(plan.disk[path], around[0]) if needed else set()
        places = [around[0], *_alternates(plan.disk[f"{around[0]}/objects/info/alternates"])] if needed else []
        needed = {id for id in needed if f"{around[0]}/objects/{id[:2]}/{id[2:]}" not in plan.wanted}
        needed = {id for id in needed if not any(has_object(place, id) for place in places)}
        for other in plan.wanted if needed else ():
            if other.startswith(f"{around[0]}/objects/pack/") and other.endswith(".idx"):
                listing = plan.result(other).read(MAX_READ) or b""
                needed = {id for id in needed if not lists_object(listing, id)}
        return bool(needed)

    def _keep(self, kept: dict[str, str]) -> None:
        """Objects that were removed come back even so, which can only mend."""
        plan = self._plan
        for path in inside(plan.history, kept):
            mends = path in plan.wanted and plan.disk[path].entry is None and self._is_object(path)
            if not (mends and plan.disk[f"{self._around(path)[0]}/HEAD"].is_file and "/objects/" in path):
                plan.keep(path, None)

    def _tied_to(self, kept: dict[str, str], pointers: dict[str, set[str]]) -> dict[str, str]:
        """A `.git` file and its repository stay together, and with them a working folder that the session made."""
        plan, tied = self._plan, []
        for pointer, targets in pointers.items():
            if inside(targets, kept):
                tied.append(pointer)
            elif pointer in plan.left and plan.disk[pointer].is_file:
                tied += [self._around(target)[-1] for target in targets if self._goes(target) and self._around(target)]
        folders = [os.path.dirname(path) for path in kept if os.path.basename(path) == ".git"]
        return dict.fromkeys([*tied, *filter(plan.was_made, folders)], BELONGS)

    def _pointed_at(self, path: str) -> set[str]:
        if os.path.basename(path) != ".git":
            return set()
        texts = (version.read(8192) or b"" for version in (self._plan.disk[path], self._plan.result(path)))
        targets = (os.fsdecode(text[8:].rstrip(b"\r\n")) for text in texts if text.startswith(b"gitdir: "))
        return {os.path.normpath(os.path.join(os.path.dirname(path), target)) for target in targets}

    def _goes(self, folder: str) -> bool:
        """Whether the session made this repository, or this worktree's part of one."""
        plan = self._plan
        if os.path.basename(os.path.dirname(folder)) == "worktrees" and not self._is_repository(folder):
            return plan.was_made(folder) and f"{folder}/commondir" in plan.history
        return self._is_repository(folder) and (plan.was_made(folder) or plan.was_made(f"{folder}/objects"))

    def _is_object(self, path: str) -> bool:
        """Of a repository that stays."""
        around = self._around(path)
        stores = [f"{around[0]}/{name}" for name in ("objects", "lfs", "shallow")] if around else []
        return any(path == one or path.startswith(one + "/") for one in stores) and not self._goes(around[0])

    def _around(self, path: str) -> list[str]:
        """The repositories that hold a path, innermost first."""
        return list(filter(self._is_repository, (path, *above(path))))

    def _looks_like_one(self, folder: str) -> bool:
        """Now, or at any time in the records."""

        def versions(path: str) -> Iterator[Version]:
            yield self._plan.disk[path]
            for move in self._plan.history.get(path, ()):
                yield from (move.before, move.after)

        if not any(one.is_folder for one in versions(folder)):
            return False
        parts = (f"{folder}/{name}" for name in ("objects", "refs", "HEAD"))
        return os.path.basename(folder) == ".git" or all(any(one.entry for one in versions(part)) for part in parts)


def _named(version: Version, repository: str) -> set[str]:
    """The objects that a ref, a log of one or an index needs."""
    if _NAMES_OBJECTS.fullmatch(version.path.removeprefix(repository + "/")):
        return {id.decode() for ids in _IDS.findall(version.read(MAX_READ) or b"") for id in ids if id.strip(b"0")}
    index = read_index(version.read(MAX_READ)) if os.path.basename(version.path) == "index" else None
    return set() if index is None else index.objects()


def _alternates(listing: Version) -> list[str]:
    objects = os.path.dirname(os.path.dirname(listing.path))
    lines = [os.fsdecode(line) for line in (listing.read(65536) or b"").splitlines() if b"\0" not in line]
    return [os.path.dirname(os.path.realpath(os.path.join(objects, line))) for line in lines if line]
