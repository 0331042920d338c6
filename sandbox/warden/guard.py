"""Keeps a program from planting autorun files, for the length of one call.

What it writes to such a path is a draft. A draft that passes vetting takes its place once it is closed, and the rest
are set aside in the journal when the call ends. An autorun file that it removes comes back then, unless git's history
has it or the project or repository that it belongs to has gone too.
"""

import errno
import os
import stat
from contextlib import ExitStack, suppress
from typing import TypeVar

from lockgate.sandbox.programs.autorun import IN_A_REPOSITORY, REPOSITORY_MARKS, Exists, Role, is_repository
from lockgate.sandbox.programs.descriptors import closed, link_to
from lockgate.sandbox.programs.journal import Record, Status
from lockgate.sandbox.programs.layout import ancestors
from lockgate.sandbox.warden import drafts
from lockgate.sandbox.warden.caller import refusal
from lockgate.sandbox.warden.drafts import Draft
from lockgate.sandbox.warden.recorder import Recorder
from lockgate.sandbox.warden.vetting import Content, Vetting

MAX_ENTRIES = 500_000
"""In a folder that is moved."""
MAX_REMOVED_BYTES = 256 * 1024 * 1024
"""Of the autorun files that one call removes. They are held in memory, to be put back."""

Kept = TypeVar("Kept")


class Guard:
    def __init__(self, vetting: Vetting, recorder: Recorder, private: int) -> None:
        self.drafts: dict[str, Draft] = {}
        self._vetting, self._recorder, self._private = vetting, recorder, private
        self._unvetted: set[str] = set()
        self._removed: dict[str, Content] = {}
        self._removed_bytes = 0

    def role(self, path: str, exists: Exists = os.path.lexists) -> Role | None:
        return self._vetting.autorun.role(path, exists)

    def open_draft(self, path: str, flags: int, mode: int, existing: int | None) -> int:
        """What the program gets in place of the file. `existing` is the file that it asked for, if there is one."""
        with ExitStack() as stack:
            if path in self.drafts:
                existing = self.drafts[path].file
            elif existing is not None:
                os.close(os.open(link_to(existing), os.O_WRONLY))  # its mode must allow it
                existing = stack.enter_context(closed(os.open(link_to(existing), os.O_RDONLY)))
            mode = mode if existing is None else os.fstat(existing).st_mode
            draft = self._new_draft(path, None if flags & os.O_TRUNC else existing)
        opened = os.open(link_to(draft.file), flags)
        os.fchmod(draft.file, mode & 0o777)
        self._unvetted.add(path)
        return opened

    def offer_file(self, path: str, file: int) -> None:
        """Put a copy of this file at an autorun path, or set it aside and refuse."""
        with closed(os.open(link_to(file), os.O_RDONLY)) as source:
            status = os.fstat(source)
            os.fchmod(self._new_draft(path, source).file, status.st_mode & 0o777)
        if not self._admit(path):
            raise refusal(errno.EACCES)

    def check_link(self, path: str, target: str) -> None:
        """Before a link comes to stand at this path."""
        if not self._vetting.autorun.bars_link(path):
            return
        role, content = self.role(path), Content(os.fsencode(target), stat.S_IFLNK | 0o777)
        if role is None or not self._vetting.accepts(path, role, content, None):
            self._recorder.write(Record("set aside", path, Status(content.mode, len(content.data), 0, 0, 0, target)))
            raise refusal(errno.EACCES)

    def check_new_name(self, path: str) -> None:
        """A name that makes its folder a repository gives a meaning to the hooks and settings that are there."""
        folder, name = os.path.split(path)
        if name.lower() not in REPOSITORY_MARKS or is_repository(folder) or not is_repository(folder, gaining=name):
            return

        def exists(one: str) -> bool:
            return one == path or os.path.lexists(one)

        found = (one for part in IN_A_REPOSITORY for one in walk(f"{folder}/{part}") if not _is_folder(one))
        files = {one: (role, Content.at(one)) for one in found if one != path and (role := self.role(one, exists))}
        for one, (role, content) in files.items():
            if content is None or content.is_link or not self._vetting.accepts(one, role, content, None):
                raise refusal(errno.EACCES)
        for one, (_, content) in files.items():
            assert content is not None
            self._put(one, content)  # the program may still hold the old one open

    def check_move(self, source: str, target: str, inside: list[str], *, was_guarded: bool) -> None:
        """A folder may move if nothing in it gains or changes a role. `inside` is all that it holds.

        Nothing had a role in the program's own folders, which are not guarded.
        """

        def exists(path: str) -> bool:
            moved = path == target or path.startswith(f"{target}/")
            return os.path.lexists(source + path[len(target) :] if moved else path)

        self._vetting.follow_move(source, target)
        autorun = self._vetting.autorun
        for old in (path for path in inside if not _is_folder(path)):
            new = target + old[len(source) :]
            was, role = autorun.role(old) if was_guarded else None, autorun.role(new, exists)
            if role is None:
                safe = not os.path.islink(old) or not autorun.bars_link(new, exists)
            else:
                safe = was is not None and was.name == role.name and self._vetting.survives_move(old, new, role)
            if not safe:
                # After EXDEV, `mv` copies the folder, and each file is vetted. That would empty the source in vain.
                raise refusal(errno.EXDEV if autorun.role(f"{target}/file") is None else errno.EACCES)

    def note_removal(self, path: str) -> None:
        """Before a file or link leaves this path."""
        role = self.role(path)
        if role is None or role.kind == "git pointer" or (content := Content.at(path)) is None:
            return
        self._removed_bytes += len(content.data)
        if self._removed_bytes > MAX_REMOVED_BYTES:
            raise refusal(errno.ENOSPC)
        self._removed.setdefault(path, content)
        self._vetting.remember(role, content)

    def follow_folder(self, source: str, target: str | None) -> None:
        """After a folder has been moved, or with no target removed."""
        self.drafts = self._followed(self.drafts, source, target)
        self._removed = self._followed(self._removed, source, target)
        self._unvetted = set(self._followed(dict.fromkeys(self._unvetted), source, target))

    def drop_draft(self, path: str) -> bool:
        self._unvetted.discard(path)
        if (draft := self.drafts.pop(path, None)) is not None:
            draft.close()
        return draft is not None

    def admit_closed_drafts(self) -> None:
        for path in [path for path in self._unvetted if self.drafts[path].is_closed()]:
            with suppress(OSError):
                self._admit(path)

    def finish(self) -> None:
        """Once the program has ended or stands still."""
        for path in list(self.drafts):
            with suppress(OSError):
                self._admit(path)
        for path, content in self._removed.items():
            with suppress(OSError):
                self._put_back(path, content)
        for path, draft in list(self.drafts.items()):
            with suppress(OSError):
                status = Status.of(os.fstat(draft.file))
                self._recorder.write(Record("set aside", path, status, status.size), draft.file)
            self.drop_draft(path)

    def _new_draft(self, path: str, start: int | None) -> Draft:
        draft = Draft.make(os.path.dirname(path), self._private, start)
        self.drop_draft(path)
        self.drafts[path] = draft
        return draft

    def _admit(self, path: str) -> bool:
        self._unvetted.discard(path)
        draft, role, old = self.drafts[path], self.role(path), Content.at(path)
        is_closed, content = draft.is_closed(), draft.content()
        if content is None:
            return False
        if content != old:
            if role is not None and not self._vetting.accepts(path, role, content, old or self._removed.get(path)):
                return False
            self.check_new_name(path)
            self._put(path, content, draft if is_closed else None)
        return self.drop_draft(path)

    def _put_back(self, path: str, content: Content) -> None:
        role = self.role(path)
        if role is None or os.path.lexists(path):
            return
        if path in self.drafts or not self._vetting.in_history(role, content):
            try:
                for folder in reversed([one for one in ancestors(path) if not os.path.lexists(one)]):
                    self._recorder.note(folder)
                    os.mkdir(folder)
                self._put(path, content)
            except OSError:
                self._recorder.write(Record("not put back", path))
            else:
                self._recorder.write(Record("put back", path))

    def _put(self, path: str, content: Content, draft: Draft | None = None) -> None:
        temporary = f".lockgate-{os.urandom(8).hex()}"
        self._recorder.note(os.path.join(os.path.dirname(path), temporary))
        self._recorder.note(path)
        drafts.put(path, content, temporary, draft)

    def _followed(self, table: dict[str, Kept], source: str, target: str | None) -> dict[str, Kept]:
        """Only what belongs to a project or repository inside the folder goes with it."""
        followed = {}
        for path, kept in table.items():
            role = self.role(path) if path.startswith(f"{source}/") else None
            if not path.startswith(f"{source}/") or (role and not f"{role.owner}/".startswith(f"{source}/")):
                followed[path] = kept
            elif target is not None:
                followed[target + path[len(source) :]] = kept
        return followed


def walk(top: str) -> list[str]:
    """The path, if it exists, and all that is beneath it. No link is followed, and a closed folder is an error."""
    found = [top] if os.path.lexists(top) else []
    for path in found:
        if _is_folder(path):
            found += [f"{path}/{name}" for name in os.listdir(path)]
            if len(found) > MAX_ENTRIES:
                raise refusal(errno.EXDEV)
    return found


def _is_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)
