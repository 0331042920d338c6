"""Lets a program run a file that it has made beside a hidden path, where no Landlock rule covers new files.

A warden cannot run a program for its caller, and rules cannot be added later. But a rule follows a file
wherever it is named. So nameless blank files are given rules beforehand, and a new file that is about to
run is replaced by a copy of itself in one of them.
"""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress

from lockgate.sandbox.landlock import Ruleset
from lockgate.sandbox.programs import access
from lockgate.sandbox.programs.descriptors import closed, hold, identity, link_to
from lockgate.sandbox.programs.layout import ancestors
from lockgate.sandbox.warden.caller import File

MAX_BLANKS = 64


class Blanks:
    def __init__(self, roots: Collection[str], ruleset: Ruleset) -> None:
        self._ruleset = ruleset
        self._blanks: dict[str, list[int]] = {root: [] for root in roots}
        for root, blanks in self._blanks.items():
            # On a file system without nameless files, new programs beside a hidden path cannot be run.
            with suppress(OSError), closed(hold(root)) as folder:
                for _ in range(MAX_BLANKS // len(roots)):
                    blank = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=folder)
                    ruleset.allow(blank, access.READING)
                    blanks.append(blank)

    def make_runnable(self, file: File, before_replacing: Callable[[str], None]) -> None:
        """For a file that the program may read and change."""
        status = os.fstat(file.descriptor)
        blanks = next((self._blanks[root] for root in ancestors(file.path) if root in self._blanks), [])
        if blanks and stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IXUSR and not self._covered(file.path):
            with closed(blanks.pop()) as blank:
                _copy(file, status, blank)
                before_replacing(file.path)
                _put_in_place(blank, file.path)

    def _covered(self, path: str) -> bool:
        return any(identity(os.lstat(one)) in self._ruleset.covered for one in (path, *ancestors(path)))


def _copy(file: File, status: os.stat_result, blank: int) -> None:
    with closed(os.open(link_to(file.descriptor), os.O_RDONLY)) as source:
        while os.sendfile(blank, source, None, 2**30):
            pass
    os.chmod(blank, status.st_mode & 0o777)
    os.utime(blank, ns=(status.st_atime_ns, status.st_mtime_ns))


def _put_in_place(blank: int, path: str) -> None:
    with closed(hold(os.path.dirname(path))) as folder:
        draft = f".{os.urandom(8).hex()}"
        os.link(link_to(blank), draft, dst_dir_fd=folder, follow_symlinks=True)
        try:
            os.rename(draft, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise
