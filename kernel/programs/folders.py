"""A look at a program's folders before a call: what must be hidden, and which files are run later.

It changes nothing. It blocks, and costs by what has changed since the last look.
"""

import functools
import os
import weakref
from dataclasses import dataclass

from lockgate.kernel.programs import hiding
from lockgate.kernel.programs.extent import Extent, outermost
from lockgate.kernel.secrets import Secrets
from lockgate.sandbox.programs.autorun import Autorun
from lockgate.workers.keeper import autorun_search, tree
from lockgate.workers.keeper.autorun_search import Found, Included
from lockgate.workers.keeper.listing import Listing
from lockgate.workers.keeper.stamps import FileStamps
from lockgate.workers.keeper.tree import Tree

MAX_LISTINGS = 8


@dataclass(frozen=True)
class View:
    hidden: dict[str, str]
    """Each path that the program must not read, with words that complete "PATH ..."."""
    found: Found
    in_history: list[str]
    """The secret-looking files that are not hidden, because git's history shows them."""


@dataclass(frozen=True)
class _Summary:
    """Of one listing, as it last was."""

    entries: Tree
    notable: frozenset[tuple[str, str | None]]
    """Each path that bears on what is run later, with its target if it is a link."""
    size: int


@dataclass
class _LastSearch:
    made: tuple[FileStamps, Found] | None = None


_SUMMARIES: "weakref.WeakKeyDictionary[Listing, _Summary]" = weakref.WeakKeyDictionary()


def look(
    extent: Extent, labelled: dict[str, str], secrets: Secrets, edited: dict[str, str], included: Included
) -> View:
    """`labelled` is what must be hidden whatever it holds, if it exists."""
    present = _present(labelled)
    listings = _listings(extent, present)
    now = {root: listing.refresh() for root, listing in listings.items()}
    hidden, in_history = dict(present), list[str]()
    for root in extent.readable:
        for path, reason in hiding.secrets_in(listings[root], now[root], extent.grant.guards, secrets).items():
            if reason not in hiding.ACCEPTABLE:
                hidden[path] = reason
            elif shown := hiding.files_in_history(extent, path, now[root], edited):
                in_history += shown
            elif not extent.grant.reveals(path, write=False):
                hidden[path] = reason
    hidden |= hiding.other_names(hidden, list(now.values()))
    summaries = [_summary(listings[root], now[root]) for root in listings]
    notable = tuple(one.notable for one in summaries)
    found = _search(extent, notable, included) if extent.writable else Found(Autorun(), (), ())
    return View({path: hidden[path] for path in outermost(list(hidden))}, found, in_history)


def size(extent: Extent, labelled: dict[str, str], root: str) -> int:
    listing = _listings(extent, _present(labelled))[root]
    return _summary(listing, listing.refresh()).size


def everything(roots: list[str]) -> Tree:
    return {path: entry for root in roots for path, entry in Listing(root, lambda path: False).refresh().items()}


def _present(labelled: dict[str, str]) -> dict[str, str]:
    """A link has nothing to hide but its target, which Linux shows to whoever can see its name."""
    return {path: reason for path, reason in labelled.items() if (one := tree.look(path)) and one.kind != "link"}


def _listings(extent: Extent, hidden: dict[str, str]) -> dict[str, Listing]:
    roots = (*extent.readable, *extent.writable)
    return {root: _listing(root, frozenset(hidden), root in extent.writable) for root in roots}


@functools.lru_cache(MAX_LISTINGS)
def _listing(root: str, hidden: frozenset[str], whole: bool) -> Listing:
    """It holds only names and times, so sessions share it."""
    return Listing(root, lambda path: path in hidden or (not whole and hiding.is_passed_over(root, path)))


def _summary(listing: Listing, now: Tree) -> _Summary:
    last = _SUMMARIES.get(listing) or _Summary({}, frozenset(), 0)
    if last.entries is not now:
        changed = set(tree.differing(last.entries, now))
        fresh = ((path, now[path]) for path in changed if path in now)
        notable = {
            (path, entry.content)
            for path, entry in fresh
            if entry.kind == "link" or autorun_search.is_notable(os.path.basename(path))
        }
        notable.update(one for one in last.notable if one[0] not in changed)
        was, has = (tree.size_of(one[path] for path in changed if path in one) for one in (last.entries, now))
        last = _SUMMARIES[listing] = _Summary(now, frozenset(notable), last.size - was + has)
    return last


def _search(extent: Extent, notable: tuple[frozenset[tuple[str, str | None]], ...], included: Included) -> Found:
    named = tuple(one.path for one in extent.folders if one.write and not os.path.isdir(one.path))
    last = _last_search(extent.readable, named, notable, included)
    if last.made is None or not last.made[0].holds():
        stamps, paths = FileStamps(), {path for some in notable for path, _ in some}
        last.made = stamps, autorun_search.search(extent.readable, paths, named, stamps, included)
    return last.made[1]


@functools.lru_cache(MAX_LISTINGS)
def _last_search(*question: object) -> _LastSearch:
    return _LastSearch()
