"""Decides what content may stand at an autorun path.

Three kinds may: what git's history held in that role before the session began, what already stands in that role in
one of the program's folders, and git's own settings and pointers where they cannot lead git to a program.
"""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from lockgate.sandbox.programs import gitconfig
from lockgate.sandbox.programs.autorun import Autorun, Role, hops, is_repository
from lockgate.sandbox.programs.journal import Terms, blob_ids, fingerprint
from lockgate.sandbox.programs.layout import Layout, ancestors
from lockgate.sandbox.warden.turns import Turns, extended

MAX_CONTENT = 16 * 1024 * 1024

_POINTERS = {".git": r"gitdir: (.+)", "commondir": r"(\.\./\.\.)", "gitdir": r"(.*/\.git)", "alternates": r"(.+)"}
"""What git itself writes in each."""


@dataclass(frozen=True)
class Content:
    """A file's bytes or a link's target, copied out of the program's reach."""

    data: bytes
    mode: int

    @classmethod
    def at(cls, path: str) -> Self | None:
        """None unless it is a link, or a readable file of at most `MAX_CONTENT` bytes."""
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return cls(os.fsencode(os.readlink(path)), status.st_mode)
            if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_CONTENT:
                with open(path, "rb") as file:
                    return cls(file.read(MAX_CONTENT), status.st_mode)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        return None

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    def fingerprints(self, role: Role) -> set[str]:
        """Of all that would vouch for it. A hook may be left switched off."""
        blobs, modes = blob_ids(self.data), {True, _runs(self)}
        return {fingerprint(role.name, blob, link=self.is_link, executable=one) for blob in blobs for one in modes}


class Vetting:
    def __init__(self, terms: Terms, layout: Layout, turns: Turns) -> None:
        self._autorun, self._turns, self._news_read = terms.autorun, turns, 0
        self._layout = layout
        self._history = frozenset(terms.history)
        self._present = terms.present
        self._removed: dict[str, set[Content]] = {}
        """By the name of their role."""

    @property
    def autorun(self) -> Autorun:
        self._autorun, self._news_read = self._turns.with_news(self._autorun, self._news_read)
        return self._autorun

    def accepts(self, path: str, role: Role, content: Content, replaced: Content | None) -> bool:
        if content.is_link:
            return self._is_known(role, content) and self._link_is_guarded(path, content)
        if role.kind == "git pointer":
            same_anywhere = content.data.startswith((b"/", b"gitdir: /")) and self._is_known(role, content)
            return same_anywhere or self._pointer_stays_inside(path, role, content)
        if role.kind == "git config" and self._adds_no_command(role, content, replaced):
            return True
        # A repository's settings may be copied with it, and may not be swapped for another's.
        return (role.name != "config" or replaced is None) and self._is_known(role, content)

    def survives_move(self, old: str, new: str, role: Role) -> bool:
        """Whether a file that keeps its role is as safe at its new path. A relative path in it now leads elsewhere."""
        if role.kind == "program" and not os.path.islink(old):
            return True
        if (content := Content.at(old)) is None:
            return False
        if content.data.startswith((b"/", b"gitdir: /")):
            return True
        if content.is_link:
            return self._link_is_guarded(new, content)
        if role.kind == "git pointer":
            return self._pointer_stays_inside(new, role, content)
        with suppress(ValueError):
            folders = (one for one in gitconfig.settings(content.data) if one.name == "core.worktree")
            return all(one.value.startswith("/") or self._is_own_worktree(role, one) for one in folders)
        return False

    def in_history(self, role: Role, content: Content) -> bool:
        return not self._history.isdisjoint(content.fingerprints(role))

    def remember(self, role: Role, content: Content) -> None:
        """What the program removes from an autorun path, it may put back."""
        self._removed.setdefault(role.name, set()).add(content)

    def follow_move(self, source: str, target: str) -> None:
        """What links and settings inside a folder lead to moves with it."""

        def moved(paths: Sequence[str]) -> tuple[str, ...]:
            return (*paths, *(target + path[len(source) :] for path in paths if path.startswith(f"{source}/")))

        self._guard_too(paths=moved(self.autorun.paths))
        self._present = moved(self._present)

    def _guard_too(self, paths: Sequence[str] = (), waypoints: Sequence[str] = ()) -> None:
        known = self.autorun
        paths, waypoints = [*set(paths).difference(known.paths)], [*set(waypoints).difference(known.waypoints)]
        if paths or waypoints:
            self._turns.announce(paths, waypoints)
            self._autorun = extended(known, paths, waypoints)

    def _link_is_guarded(self, path: str, content: Content) -> bool:
        """Whether the program is unable to change what a link at this path would lead to."""
        way = hops(os.path.join(os.path.dirname(path), os.fsdecode(content.data)))
        guarded = (self._layout.is_shared(hop) and self.autorun.role(hop) is not None for hop in way)
        if not all(one or not self._layout.may_change(hop) for hop, one in zip(way, guarded, strict=True)):
            return False
        self._guard_too(waypoints=way)
        return True

    def _pointer_stays_inside(self, path: str, role: Role, content: Content) -> bool:
        """Every repository in the shared folders is guarded, and no other is."""
        name = os.path.basename(role.name).lower()
        found = re.fullmatch(_POINTERS.get(name, "(?!)"), os.fsdecode(content.data).rstrip("\r\n"), re.DOTALL)
        base = f"{role.owner}/objects" if name == "alternates" else os.path.dirname(path)
        return found is not None and all(self._leads_inside(base, line) for line in found[1].split("\n"))

    def _leads_inside(self, base: str, text: str) -> bool:
        if not text.isprintable() or text.startswith('"') or text != text.strip():
            return False
        steps: list[str] = []
        way = hops(os.path.join(base, text), steps.append)
        if not way or not self._layout.is_shared(way[-1]):
            return False
        # On its way it may not pass where the program could put a link unseen.
        if any(self._layout.is_own(step) and not self._layout.holds_shared(step) for step in steps):
            return False
        self._guard_too(waypoints=steps)
        return True

    def _adds_no_command(self, role: Role, content: Content, replaced: Content | None) -> bool:
        """Its unsafe settings are exactly those of the file that it replaces. Dropping one can do harm too."""

        def unsafe(data: bytes) -> list[gitconfig.Setting]:
            return [one for one in gitconfig.unsafe_settings(data) if not self._is_own_worktree(role, one)]

        try:
            return unsafe(content.data) == unsafe(replaced.data if replaced else b"")
        except ValueError:
            return False

    def _is_own_worktree(self, role: Role, setting: gitconfig.Setting) -> bool:
        """A submodule's repository names its folder. Git writes there, so it must be an ordinary one."""
        if setting.name != "core.worktree" or "/modules/" not in role.owner:
            return False
        folder = os.path.realpath(os.path.join(role.owner, setting.value))
        in_a_repository = any(is_repository(one) for one in (folder, *ancestors(folder)))
        return not in_a_repository and not self.autorun.bars_link(f"{folder}/file") and self._leads_inside("/", folder)

    def _is_known(self, role: Role, content: Content) -> bool:
        if self.in_history(role, content):
            return True
        owners = {found.owner for path in self._present if (found := self.autorun.role(path))}
        places = (f"{owner}/{role.name}" for owner in {role.owner, *owners})
        standing = (Content.at(path) for path in places if self._stands_guarded(path, role))
        return any(_vouches(old, content) for old in (*self._removed.get(role.name, ()), *standing))

    def _stands_guarded(self, path: str, role: Role) -> bool:
        folder, found = os.path.dirname(path), self.autorun.role(path)
        reached = self._layout.may_read(path) and not self._layout.is_own(path) and os.path.realpath(folder) == folder
        return reached and found is not None and found.name == role.name


def _vouches(old: Content | None, new: Content) -> bool:
    return old is not None and (old.data, old.is_link) == (new.data, new.is_link) and _runs(old) >= _runs(new)


def _runs(content: Content) -> bool:
    return bool(content.mode & 0o111)
