"""A folder's entries as they are now, found by looking only at those that may have changed.

An entry is doubted until it has been watched and then seen to be as it was listed, and again once
anything is reported of it. One that cannot be watched is looked at every time.
"""

import os
import stat
import threading

from lockgate.workers.keeper import disk, inotify, tree
from lockgate.workers.keeper.tree import Chosen, Tree

LOOKS_BEFORE_WATCHING = 2
"""Watches cost more than they save in a folder that serves one call."""


class Listing:
    def __init__(self, root: str, skip: Chosen) -> None:
        self.root = root
        self._skip = skip
        self.entries: Tree = {}
        """As they were at the last refresh."""
        self._doubted: set[str] = set()
        self._inotify = inotify.Inotify()
        self._looks = 0
        self._lock = threading.Lock()

    def refresh(self) -> Tree:
        """It blocks. A tree that has been given is never altered, and is given again if nothing has changed."""
        with self._lock:
            self._hear()
            self._looks += 1
            old, (starts, gone) = self.entries, self._stale()

            def known(path: str) -> bool:
                return self._skip(path) or (path in old and not (gone and tree.under(path, gone, self.root)))

            fresh = tree.walk(starts.items(), known)
            gone.update(path for path, entry in fresh.items() if entry.kind == "closed" and path in old)
            dropped = _with_contents(old, gone) - fresh.keys()
            if dropped or any(old.get(path) != entry for path, entry in fresh.items()):
                tree.check_size(len(new := tree.Revised(old, fresh, dropped)))
                self.entries = new
            self._doubted = {path for path in (*self._doubted, *fresh) if path in self.entries}
            return self.entries

    def _hear(self) -> None:
        heard = self._inotify.taken()
        self._doubted.update(self.entries.keys() & heard if heard is not None else self.entries)
        # Nothing is reported when a folder above it moves.
        self._doubted.add(self.root)

    def _stale(self) -> tuple[dict[str, os.stat_result], set[str]]:
        """Where to walk from, and the paths of which nothing that was known still holds."""
        starts, gone = {}, set[str]()
        for path in sorted(self._doubted):
            old = self.entries.get(path)
            if (gone and tree.under(path, gone, self.root)) or (old and self._is_as_listed(path)):
                continue
            try:
                starts[path] = now = disk.describe(path)
            except OSError as error:
                gone.add(path)
                if not isinstance(error, FileNotFoundError):
                    if path == self.root:
                        raise
                    # It may be there all the same, as when its path is too long, and its folder will say.
                    starts[os.path.dirname(path)] = disk.describe(os.path.dirname(path))
            else:
                if old and (old.kind, stat.S_IFDIR | old.mode, old.inode) != ("folder", now.st_mode, now.st_ino):
                    gone.add(path)
        return starts, gone

    def _is_as_listed(self, path: str) -> bool:
        """Asked only once the folders above it are known to be folders still, so no link is followed."""
        entry = self.entries[path]
        events = inotify.FOLDER if entry.kind == "folder" else inotify.FILE
        watched = self._looks > LOOKS_BEFORE_WATCHING and self._inotify.watch(path, events)
        try:
            now = disk.describe(path) if path == self.root else os.lstat(path)
        except OSError:
            return False
        if (now.st_size, now.st_mtime_ns, now.st_ctime_ns, now.st_ino) != entry[2:6] or entry.kind == "closed":
            return False
        if not self._inotify.is_local(path, now):
            return entry.kind != "folder"
        if watched:
            self._doubted.discard(path)
        return True


def _with_contents(entries: Tree, paths: set[str]) -> set[str]:
    """Those of the paths that are entries, and all that they hold."""
    found = entries.keys() & paths
    for path in entries if any(entries[path].is_folder for path in found) else ():
        if (path.rpartition("/")[0] or "/") in found:
            found.add(path)
    return found
