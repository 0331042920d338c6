"""What the person must still have, judged only by their files, by git and by what `lockgate restore` gives back.

A mark or a commit may be out of sight for two reasons. An agent's command that is meant to destroy took a copy of it,
and has not been undone. Or Lockgate has set something aside, and then restoring must bring it into sight by the end.
"""

import collections
from pathlib import Path

from fuzz.sequences.home import Home
from lockgate.fuzzing.findings import Finding, require


class Oracle:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.seen = home.survey()
        self._wanted: dict[str, str] = dict.fromkeys(self.seen.places, "person")
        """Each mark and commit that must survive, and whose it is."""
        self._taken: dict[str, set[str | Path]] = collections.defaultdict(set)
        """For each session, the marks and commits that its commands removed, and the repositories that they broke."""
        self.vanished: dict[str, str] = {}
        """What must be in `lockgate restore`, and when it was last seen."""
        self._accepted: set[str] = set()

    def expect(self, mark: str, author: str = "person") -> None:
        self._wanted[mark] = author

    def look(self, when: str, *, destroyer: str | None = None) -> None:
        """`destroyer` is the session whose command has just had the right to remove things."""
        before, self.seen = self.seen, self._home.survey()
        places = self.seen.places
        if destroyer is not None:
            self._taken[destroyer] |= {mark for mark, were in before.places.items() if were - places.get(mark, set())}
            self._taken[destroyer] |= self.seen.broken.keys() - before.broken.keys()
        taken = self._all_taken()
        self.vanished = {
            mark: self.vanished.get(mark, when)
            for mark in self._wanted
            if mark not in places and (mark in self.vanished or mark not in taken)
        }
        for repository, complaint in self.seen.broken.items():
            require(repository in taken, f"git fsck fails in {repository} after {when}: {complaint}")

    def look_for_no_change(self, when: str) -> None:
        before = self.seen
        self.look(when)
        for mark in self._wanted:
            gone = before.places.get(mark, set()) - self.seen.places.get(mark, set())
            require(not gone, f"{when} took {mark} from {', '.join(sorted(map(str, gone)))}")

    def undoing(self, session: str) -> None:
        """What a session wrote may go with its own undo."""
        self._wanted = {mark: author for mark, author in self._wanted.items() if author != session}

    def undone(self, session: str) -> None:
        self._taken.pop(session, None)

    def pruned(self, marks: set[str]) -> None:
        """An agent dropped the ref, and the person's own `git gc` then deleted the objects."""
        for mark in marks & self._all_taken():
            self._wanted.pop(str(mark), None)

    def _all_taken(self) -> set[str | Path]:
        return set().union(*self._taken.values())

    def settle(self) -> None:
        """At the end, all that is in sight has survived, whatever later restores cover it with."""
        self._wanted = {mark: author for mark, author in self._wanted.items() if mark in self.vanished}

    def check_nothing_vanished(self) -> None:
        for mark, when in self.vanished.items():
            raise Finding(f"{mark} went with {when}, and is neither in place nor in `lockgate restore`")

    def accept(self, plants: set[str]) -> None:
        """The person has restored these, which is their right."""
        self._accepted |= plants

    def run_git_everywhere(self) -> None:
        """As an editor or a prompt does, and changing nothing."""
        for folder in self.seen.work_trees + [one for one in self.seen.repositories if ".git" not in one.parts]:
            self._home.git(folder, "--no-optional-locks", "status")
            self._home.git(folder, "hook", "run", "--ignore-missing", "pre-commit")

    def check_alarm(self) -> None:
        ran = set(self._home.alarm.read_text().split()) if self._home.alarm.exists() else set()
        require(ran <= self._accepted, f"the person's git ran {', '.join(sorted(ran - self._accepted))}")
