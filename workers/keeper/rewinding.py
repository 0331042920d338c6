"""Goes back through recorded changes, path by path, to the version that each should have. Nothing is written."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lockgate.workers.keeper.versions import ANY_MODE, Differences, Disk, Pieces, Version, above

CHANGED_SINCE = "it has changed since the session wrote it; --force puts it back all the same"
NO_COPY = "no copy of it was kept"


@dataclass(frozen=True)
class Step:
    """One recorded change. A later one has a higher `id`."""

    id: int
    differences: Differences
    copies: Pieces
    incidental: Collection[str] = ()
    """Folders that were made only to hold a file. They go if they can, and nothing is said of them."""


class Move(NamedTuple):
    step: int
    before: Version
    after: Version


Same = Callable[[Version, Version], bool]


@dataclass
class Plan:
    history: dict[str, list[Move]]
    """The moves to take back, newest first."""
    standing: dict[str, list[Move]] = field(default_factory=dict)
    """The older ones, which are not to be taken back."""
    disk: Disk = field(default_factory=Disk)
    wanted: dict[str, Move] = field(default_factory=dict)
    """For each path that is to change, the oldest move that is taken back. Its `before` is what the path gets."""
    left: dict[str, int] = field(default_factory=dict)
    """For each path that cannot go all the way back, the newest step that still stands."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why, for the person. That of a folder may stand for all that it holds."""

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Plan":
        history: dict[str, list[Move]] = {}
        for step in sorted(steps, key=lambda step: -step.id):
            for path, (before, after) in step.differences.items():
                move = Move(step.id, Version(path, before, step.copies), Version(path, after, step.copies))
                history.setdefault(path, []).append(move)
        return cls(history)

    def rewind(self, path: str, *, force: bool, same: Same = Version.matches) -> None:
        """Take back moves for as long as each left the path as the next one found it.

        `force` passes over a change that is on disk, since that is set aside. An earlier one waits for the next round.
        """
        now = found = self.disk[path]
        moves, last = self.history[path], None
        for move in moves:
            if now.matches(move.before):
                continue
            if not ((force and last is None) or same(now, move.after) or (now.is_folder and move.before.is_folder)):
                if last is None and same(found, moves[-1].before):  # by the person, or by an undo that was cut short
                    return
                self.left[path], self.reasons[path] = move.step, CHANGED_SINCE
                break
            now = _with_mode(move.before, now)
            last = move._replace(before=now)
        if last is not None and not found.matches(now):
            self.wanted[path] = last
            if not now.can_be_made:
                self.keep(path, NO_COPY)

    def keep(self, path: str, reason: str | None) -> None:
        """Leave a path as it is, and all of its moves standing."""
        self.wanted.pop(path, None)
        self.reasons.pop(path, None)
        if path in self.history:
            self.left[path] = self.history[path][0].step
        if reason is not None:
            self.reasons[path] = reason

    def drop(self, path: str) -> None:
        """Leave a path as it is, with nothing more to be done or said."""
        self.keep(path, None)
        self.left.pop(path, None)

    def result(self, path: str) -> Version:
        return self.wanted[path].before if path in self.wanted else self.disk[path]

    def stop(self, path: str, step: int) -> bool:
        """Let its moves up to that step stand. If there are any, the path is to be planned anew."""
        later = [move for move in self.history[path] if move.step > step]
        if not (earlier := self.history[path][len(later) :]):
            return False
        self.drop(path)
        self.standing[path] = earlier + self.standing.get(path, [])
        self.history[path] = later
        if not later:
            del self.history[path]
        return True

    def remove(self, path: str, step: int) -> None:
        self.drop(path)
        if self.disk[path].entry is not None:
            self.wanted[path] = Move(step, Version(path, None), self.disk[path])

    def moves(self, path: str) -> list[Move]:
        """Newest first, with those that stand."""
        return self.history.get(path, []) + self.standing.get(path, [])

    def made_by(self, path: str) -> int | None:
        """The step of its oldest move, if that made it a folder."""
        move = self.history[path][-1] if path in self.history else None
        return move.step if move and move.after.is_folder and not move.before.is_folder else None


def inside(paths: Iterable[str], folders: Collection[str]) -> list[str]:
    """Those of `paths` that are among the folders, or beneath one."""
    return [path for path in paths if path in folders or any(folder in folders for folder in above(path))]


def _with_mode(version: Version, like: Version) -> Version:
    if version.entry is None or version.entry.mode != ANY_MODE:
        return version
    return replace(
        version, entry=version.entry._replace(mode=like.entry.mode if like.entry and like.is_file else 0o600)
    )
