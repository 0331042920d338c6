"""Finds the autorun files that their names do not show: where links lead, and what git's settings name.

It looks in the folders, in every folder above them and in the home folder, since any of those can lead into a grant.
There the keeper's warden does the looking, and tells it only of links and autorun files.
"""

import collections
import contextlib
import glob
import json
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from lockgate.capabilities.scopes import beneath
from lockgate.sandbox.programs import autorun
from lockgate.sandbox.programs.autorun import HOOKS, IN_A_REPOSITORY, NAMES, Autorun, hops, is_repository
from lockgate.sandbox.programs.layout import ancestors
from lockgate.workers.keeper import disk, git
from lockgate.workers.keeper.link import in_warden
from lockgate.workers.keeper.stamps import FileStamps

MAX_SCANNED = 20_000
"""How many entries are looked at in a folder that has no listing, nearest first."""

_NOT_SCANNED = ("node_modules", "site-packages", "objects")

Included = frozenset[tuple[str, ...]]
"""The value of an include, with the kind and the value of a path that the included file has named."""


@dataclass(frozen=True)
class Found:
    autorun: Autorun
    present: tuple[str, ...]
    """The outermost autorun files and folders that exist in the folders."""
    checkouts: tuple[str, ...]
    """The top of each repository in the folders."""
    included: Included = frozenset()
    """Of the included files in the folders. Later searches are given it."""


def is_notable(name: str) -> bool:
    """Whether an entry of this name bears on the search. Every link does too."""
    return name in (".git", "HEAD") or autorun.first_names().fullmatch(name) is not None


def search(
    roots: Collection[str], notable: Collection[str], allowed: Iterable[str], stamps: FileStamps, earlier: Included
) -> Found:
    """`notable` is every such path inside the roots. What is read outside them is noted in `stamps`."""
    return _Search(roots, tuple(allowed), stamps, earlier).run(notable)


def included_from(stored: Iterable[str]) -> Included:
    return frozenset(tuple(json.loads(one)) for one in stored)


def refusal(path: str, root: str, earlier: Iterable[str]) -> str | None:
    """Why a file tool may not write a file in a granted folder. It completes "PATH ..."."""
    places = [folder for folder in ancestors(path) if beneath(folder, root)]
    notable = {one for folder in places for one in notable_in(folder, 1)} | set(notable_in(root, MAX_SCANNED))
    new = {*disk.missing_folders(path), *([] if os.path.lexists(path) else [path])}
    rules = search([root], notable, (), FileStamps(), included_from(earlier)).autorun

    def exists(one: str) -> bool:
        return one in new or os.path.lexists(one)

    if rules.role(path, exists) is not None:
        return "would be executed later, outside the sandbox"
    for folder in map(os.path.dirname, new):
        gains_a_meaning = any(exists(f"{folder}/{name}") for name in IN_A_REPOSITORY)
        if gains_a_meaning and is_repository(folder, exists) and not is_repository(folder):
            return "would make its folder a git repository, whose settings and hooks would be executed later"
    return None


class _Search:
    def __init__(self, roots: Collection[str], allowed: tuple[str, ...], stamps: FileStamps, earlier: Included) -> None:
        self._roots, self._allowed, self._stamps = roots, allowed, stamps
        self._paths, self._endings, self._waypoints = set[str](), set[str](), set[str]()
        self._earlier, self._included = earlier, set[tuple[str, ...]]()
        self._present, self._followed = set[str](), set[str]()

    def run(self, notable: Collection[str]) -> Found:
        places = {os.path.realpath(os.path.expanduser("~"))} | {one for root in self._roots for one in ancestors(root)}
        for place in places:
            self._stamps.note(place)
        outer = [path for place in places for path in notable_in(place, 1) if is_notable(os.path.basename(path))]
        repositories: dict[str, str] = {}
        for path in sorted({*notable, *outer}):
            folder, name = os.path.split(path)
            if name == ".git":
                repositories |= dict.fromkeys(self._repositories_of(path), folder)
            elif name == "HEAD" and is_repository(folder):
                repositories.setdefault(folder, folder.removesuffix("/.git"))
            elif is_notable(name):
                self._follow_named(path)
        self._follow_git(repositories)
        self._follow_links({path for path in notable if os.path.islink(path)})
        tops = (os.path.dirname(path) for path in notable if path.endswith("/.git"))
        bare = (one for one, top in repositories.items() if one == top and "/.git/" not in one and self._inside(one))
        checkouts = tuple(sorted({*tops, *bare}))
        return Found(self._rules(), tuple(sorted(self._present)), checkouts, frozenset(self._included))

    def _rules(self) -> Autorun:
        paths, endings, waypoints = (tuple(sorted(one)) for one in (self._paths, self._endings, self._waypoints))
        return Autorun(paths, endings, waypoints, self._allowed)

    def _repositories_of(self, marker: str) -> list[str]:
        """The folder that a `.git` entry stands for, and the one that it shares its settings and objects with."""
        found, pointer = [], git.pointed_to(marker) or marker
        for _ in range(2):
            steps: list[str] = []
            way = hops(pointer, steps.append)
            self._waypoints.update(filter(self._inside, steps))
            found += way[-1:]
            if not way or not (shared := git.common_pointer(way[-1])):
                break
            pointer = os.path.join(way[-1], shared)
        if not os.path.isdir(marker):
            self._stamps.note(marker)
            self._follow(marker)
        return found

    def _follow_named(self, path: str) -> None:
        rests = _patterns_below(path)
        plain = [f"{path}/{rest}" for rest in rests if "*" not in rest]
        matched = matching(path) if len(plain) < len(rests) else []
        for one in (path, *plain, *matched):
            if Autorun().role(one) is not None:
                self._follow(one)

    def _follow_git(self, repositories: dict[str, str]) -> None:
        everywhere = [one for file in git.shared_settings_files() for one in self._commands_in(file)]
        for is_hooks, value in everywhere:
            self._follow_command(None, value, is_hooks=is_hooks)
        for repository, top in repositories.items():
            for name in IN_A_REPOSITORY:
                self._follow(f"{repository}/{name}")
            own = [one for name in ("config", "config.worktree") for one in self._commands_in(f"{repository}/{name}")]
            for is_hooks, value in (*everywhere, *own):
                self._follow_command(top, value, is_hooks=is_hooks)

    def _commands_in(self, file: str, include: str = "", depth: int = 0) -> Iterator[tuple[bool, str]]:
        """Each path that it names, and whether that is a folder of hooks. An include counts whatever its condition."""
        self._stamps.note(file)
        self._follow(file, always=Autorun().role(file) is None)
        named = {(include, *one) for one in git.named_paths(os.path.realpath(file))}
        if include and self._inside(os.path.realpath(file)):
            self._included |= named
        for _, kind, value in named | {one for one in self._earlier if one[0] == include}:
            if kind != "include":
                # What it no longer names may be another project's, so no whole folder is guarded for that.
                if (include, kind, value) in named or os.path.isabs(value):
                    yield kind == "hooks", value
                for program in _programs(value, is_hooks=kind == "hooks"):
                    self._add_ending(program)
            elif depth < git.MAX_INCLUDES:
                self._add_ending(value)
                yield from self._commands_in(os.path.join(os.path.dirname(file), value), value, depth + 1)

    def _follow_command(self, top: str | None, value: str, *, is_hooks: bool) -> None:
        """Git runs it from the top of the repository."""
        if top is not None or os.path.isabs(value):
            whole = os.path.join(top or "/", value)
            # A folder of hooks that is the project itself cannot be guarded whole.
            holds_the_work = any(beneath(one, os.path.realpath(whole)) for one in (*self._roots, top or whole + "/x"))
            for file in _programs(value, is_hooks=is_hooks and holds_the_work):
                self._follow(os.path.join(top or "/", file), always=True)

    def _add_ending(self, value: str) -> None:
        ending = "/".join(name for name in os.path.normpath(value).split("/") if name not in (".", ".."))
        if ending and not os.path.isabs(value):
            self._endings.add(ending)

    def _follow_links(self, links: set[str]) -> None:
        """A link in a guarded folder guards what it leads to, which may hold more links."""
        while guarded := set(filter(self._rules().role, links)):
            links -= guarded
            for link in guarded:
                self._follow(link)

    def _follow(self, path: str, *, always: bool = False) -> None:
        """Guard each link on the way to a path, and where it ends. With `always`, even if no link is met."""
        way = hops(path, self._note_step)
        if always or len(way) > 1:
            self._paths.update(hop for hop in way if self._inside(hop))
        if not way or way[-1] in self._followed or not os.path.lexists(end := way[-1]):
            return
        self._followed.add(end)
        if self._inside(end):
            self._present.add(end)
        elif os.path.isdir(end) and not any(beneath(root, end) for root in self._roots):
            self._stamps.note(end)
            for link in filter(os.path.islink, notable_in(end, 500)):
                self._follow(link)

    def _note_step(self, step: str) -> None:
        if not self._inside(step):
            (self._stamps.note if os.path.islink(step) else self._stamps.note_place)(step)

    def _inside(self, path: str) -> bool:
        """A root is not inside itself: whoever granted it meant it to be used."""
        return any(path != root and beneath(path, root) for root in self._roots)


def _programs(value: str, *, is_hooks: bool) -> list[str]:
    return [os.path.join(value, hook) for hook in HOOKS] if is_hooks else [value]


def _patterns_below(path: str) -> list[str]:
    name = os.path.basename(path).lower()
    return [pattern.partition("/")[2] for pattern in NAMES if pattern.startswith(f"{name}/")]


@in_warden
def matching(path: str) -> list[str]:
    """The paths beneath a notable one that `NAMES` gives with a wildcard."""
    return [one for rest in _patterns_below(path) if "*" in rest for one in glob.glob(f"{glob.escape(path)}/{rest}")]


@in_warden
def notable_in(top: str, most: int) -> list[str]:
    return list(_scan(top, min(most, MAX_SCANNED)))


def _scan(top: str, most: int) -> Iterator[str]:
    """Breadth first, and no link is followed. No folder is begun once `most` entries have been seen."""
    folders, seen = collections.deque([top]), 0
    while folders and seen < most:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                seen += 1
                if entry.is_symlink() or is_notable(entry.name):
                    yield entry.path
                if entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_SCANNED:
                    folders.append(entry.path)
