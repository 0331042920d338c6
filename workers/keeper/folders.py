"""A look at a program's folders before a call: what must be hidden, and which files are run later.

It changes nothing, and costs by what has changed since the last look.
"""

import contextlib
import functools
import json
import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from lockgate.capabilities.guards import Guards, matches_name
from lockgate.sandbox.peers import Peer
from lockgate.sandbox.programs.journal import Terms
from lockgate.sandbox.programs.layout import outermost
from lockgate.workers.keeper import autorun_search, hiding, tree
from lockgate.workers.keeper.autorun_search import Found
from lockgate.workers.keeper.history import History
from lockgate.workers.keeper.listing import Listing
from lockgate.workers.keeper.stamps import FileStamps
from lockgate.workers.keeper.tree import Tree

MAX_LISTINGS = 16


@dataclass(frozen=True)
class Look:
    readable: Sequence[str]
    writable: Sequence[str]
    start: str | None
    labelled: dict[str, str]
    """What the kernel hides whatever it holds."""
    guards: str
    """As JSON."""
    spellings: int
    """It grows when the kernel learns a secret, and then every file is to be named again."""
    granted: Sequence[str]
    """The paths that grants name."""
    reveal: Sequence[tuple[str, Sequence[str]]]
    accept: Sequence[str]
    edited: dict[str, str]
    """The stamps of secret-looking files that git's history showed, each as a program then left it. One is still not
    hidden while it stays so: it holds nothing that was hidden from the program that wrote it."""
    included: Sequence[str]
    """As JSON, the paths that git's included settings have been seen to name. A checkout can take such a setting
    away, and another bring it back, so what it named must stay guarded in between."""
    writable_files: Sequence[str]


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


class Folders:
    def __init__(self, kernel: Peer) -> None:
        self._kernel, self._history = kernel, History(kernel)

    def sizes(self, roots: Sequence[str], labelled: Collection[str]) -> dict[str, int]:
        """Of writable roots. One that cannot be walked is left out, and is refused when the call begins."""
        found = {}
        for root in roots:
            with contextlib.suppress(OSError):
                listing = _listing(root, frozenset(labelled), True)
                found[root] = _summary(listing, listing.refresh()).size
        return found

    def look(self, given: dict[str, Any]) -> dict[str, object]:
        look = Look(**given)
        roots, labelled = (*look.readable, *look.writable), frozenset(look.labelled)
        listings = {root: _listing(root, labelled, root in look.writable) for root in roots}
        guards, now, reasons = _guards(look.guards), dict[str, Tree](), dict[str, dict[str, str]]()
        for root in look.readable:
            now[root], reasons[root] = hiding.secrets_in(listings[root], guards, look.spellings, self._sift)
        now |= {root: listing.refresh() for root, listing in listings.items() if root not in now}
        hidden, in_history = _secrets(look, now, reasons)
        terms, included = Terms(), frozenset[tuple[str, ...]]()
        if look.writable:
            found = _search(look, tuple(_summary(listings[root], now[root]).notable for root in listings))
            accepted = {
                path for path, why in hidden.items() if why in hiding.ACCEPTABLE and matches_name(path, look.accept)
            }
            known = self._history.fingerprints(found, look.readable, look.start, sorted(hidden.keys() - accepted))
            terms, included = Terms(False, found.autorun, found.present, known), found.included
        return {
            "hidden": hidden,
            "in_history": in_history,
            "included": list(included),
            "terms": json.loads(terms.encode()),
        }

    def _sift(self, files: list[str], meanwhile: Callable[[], object]) -> list[str]:
        self._kernel.send("changed", files)
        try:
            meanwhile()
        finally:
            doubtful: list[str] = self._kernel.reply()
        return doubtful


def _secrets(look: Look, now: dict[str, Tree], reasons: dict[str, dict[str, str]]) -> tuple[dict[str, str], list[str]]:
    """What to hide, and the secret-looking files that git's history shows anyway."""
    hidden, in_history = dict(look.labelled), list[str]()
    for root in look.readable:
        for path, reason in reasons[root].items():
            if reason not in hiding.ACCEPTABLE:
                hidden[path] = reason
            elif shown := hiding.files_in_history(look.readable, path, now[root], look.edited):
                in_history += shown
            elif not hiding.is_revealed(path, look.granted, look.reveal):
                hidden[path] = reason
    hidden |= hiding.other_names(hidden, list(now.values()))
    return {path: hidden[path] for path in sorted(outermost(hidden))}, in_history


@functools.lru_cache(1)
def _guards(text: str) -> Guards:
    return Guards.model_validate_json(text)


def everything(roots: list[str]) -> Tree:
    return {path: entry for root in roots for path, entry in Listing(root, lambda path: False).refresh().items()}


@functools.lru_cache(MAX_LISTINGS)
def _listing(root: str, hidden: frozenset[str], whole: bool) -> Listing:
    return Listing(root, lambda path: path in hidden or (not whole and hiding.is_passed_over(root, path)))


def _summary(listing: Listing, now: Tree) -> _Summary:
    last = _SUMMARIES.get(listing) or _Summary({}, frozenset(), 0)
    if last.entries is not now:
        changed = dict.fromkeys(tree.differing(last.entries, now))
        fresh = ((path, now[path]) for path in changed if path in now)
        notable = {
            (path, entry.content)
            for path, entry in fresh
            if entry.kind == "link" or autorun_search.is_notable(path.rpartition("/")[2])
        }
        notable.update(one for one in last.notable if one[0] not in changed)
        was, has = (tree.size_of(one[path] for path in changed if path in one) for one in (last.entries, now))
        last = _SUMMARIES[listing] = _Summary(now, frozenset(notable), last.size - was + has)
    return last


def _search(look: Look, notable: tuple[frozenset[tuple[str, str | None]], ...]) -> Found:
    named, included = tuple(look.writable_files), autorun_search.included_from(look.included)
    last = _last_search(tuple(look.readable), named, notable, included)
    if last.made is None or not last.made[0].holds():
        stamps, paths = FileStamps(), {path for some in notable for path, _ in some}
        last.made = stamps, autorun_search.search(look.readable, paths, named, stamps, included)
    return last.made[1]


@functools.lru_cache(MAX_LISTINGS)
def _last_search(*question: object) -> _LastSearch:
    return _LastSearch()
