"""Which entries of a folder the listing and searching tools show, and what they say of the rest."""

import posixpath
import re
from collections.abc import Iterator

from lockgate.workers import Entry, Folder, Listing, ToolError
from lockgate.workers.tools.gitignore import Gitignores
from lockgate.workers.tools.globs import matches, parts_of

_BULK = frozenset(
    {
        *(".git", ".hg", ".svn", "node_modules", ".venv", ".tox", ".nox", ".gradle", ".next"),
        *("__pycache__", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
    }
)
_BULK_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
"""What an environment or a cache holds, whatever it is called."""
_MAX_ALTERNATIVES = 64
_MAX_NAMED = 5


class Survey:
    """The entries below a folder that match a glob."""

    def __init__(self, folder: Folder, glob: str | None, *, gitignore: bool = False) -> None:
        self._folder = folder
        self._globs = [parts_of(one) for one in _alternatives(glob)] if glob else []
        self._named = {part for one in self._globs for part in one}
        self._ignored: list[str] = []
        self._gitignores = Gitignores(folder)
        self._walk = folder.walk(skip=self._is_bulk, keep=self._not_ignored if gitignore else None)

    def __iter__(self) -> Iterator[Entry]:
        for entry in self._walk:
            if not self._globs or any(matches(glob, entry.path.split("/")) for glob in self._globs):
                yield entry

    def shown(self, path: str) -> str:
        """The path as another tool would take it, on one line."""
        return quoted(path if self._folder.name in (".", "./") else posixpath.join(self._folder.name, path))

    def notes(self) -> Iterator[str]:
        """What has been passed over so far."""
        if hidden := self._walk.hidden:
            entries = "1 entry is" if hidden == 1 else f"{hidden:,} entries are"
            yield f"{entries} hidden as secret-looking, protected or more sensitive than this folder."
        if self._walk.skipped:
            yield f"Not entered unless given as path: {self.some(self._walk.skipped)}."
        if self._ignored:
            yield f"Left out by .gitignore unless include_ignored=true: {self.some(self._ignored)}."
        if self._walk.incomplete:
            yield f"Could not be listed in full: {self.some(self._walk.incomplete)}."

    def some(self, paths: list[str]) -> str:
        named = ", ".join(map(self.shown, paths[:_MAX_NAMED]))
        return f"{named} and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else named

    def _is_bulk(self, listing: Listing) -> bool:
        name = posixpath.basename(listing.path)
        return name not in self._named and (name in _BULK or any(entry.name in _BULK_MARKERS for entry in listing))

    def _not_ignored(self, listing: Listing) -> Iterator[Entry]:
        rules = self._gitignores.rules_in(listing)
        for entry in listing:
            if rules.ignore(entry) and entry.name not in self._named:
                self._ignored.append(entry.path)
            else:
                yield entry


def quoted(name: str) -> str:
    """Quoted if it holds a line break or the like, which could pass for further entries."""
    return name if name.isprintable() else repr(name)


def _alternatives(glob: str) -> list[str]:
    """`*.{md,txt}` is `*.md` and `*.txt`."""
    waiting, done = [glob], []
    while waiting:
        one = waiting.pop()
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", one):
            waiting += [one[: braces.start()] + part + one[braces.end() :] for part in braces[1].split(",")]
        else:
            done.append(one)
        if len(waiting) + len(done) > _MAX_ALTERNATIVES:
            raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives.")
    return done
