"""Plans what undo does to a repository's objects. One that stays loses no sound object. All of it blocks."""

import hashlib
import os.path
import re

from lockgate.workers.keeper import disk
from lockgate.workers.keeper.git_index import read_index
from lockgate.workers.keeper.objects import has_object, is_damaged, lists_object
from lockgate.workers.keeper.rewinding import Plan
from lockgate.workers.keeper.tree import walk
from lockgate.workers.keeper.versions import Version

MAX_READ = 256 * 1024 * 1024

_NAMES_OBJECTS = re.compile(r"(worktrees/[^/]+/)?(HEAD|packed-refs|refs/.*|logs/.*)", re.DOTALL)
_IDS = re.compile(rb"^\^?([0-9a-f]{40,64})(?: ([0-9a-f]{40,64}) )?", re.MULTILINE)
_CHECKSUMMED = re.compile(r".*/objects/(pack/[^/]*\.(pack|idx|rev|bitmap|mtimes)|.*/(multi-pack-index|commit-graph))")
_TABLES = re.compile(r"/(multi-pack-index|commit-graph|commit-graph-chain)$")
"""Git can do without these, and they may name objects that were only in a spoilt pack."""
_HASHES = {20: "sha1", 32: "sha256"}


def mend(plan: Plan, paths: list[str]) -> None:
    """A file among the objects comes back if it was removed or spoilt. It goes only if git could not rely on it."""
    for path in paths:
        _mend(plan, path)
    for path in paths:
        _remove_mismatched_index(plan, path)
    if any(plan.result(path).entry is None for path in paths if path in plan.wanted):
        for path in filter(_TABLES.search, paths):
            if path not in plan.wanted:
                plan.remove(path, plan.moves(path)[0].step)


def _mend(plan: Plan, path: str) -> None:
    now, moves = plan.disk[path], plan.moves(path)
    earlier = [move for move in reversed(moves) if move.before.entry is not None]
    if now.entry is None or _is_spoilt(now):
        usable = (move for move in earlier if move.before.can_be_made)
        if sound := next((move for move in usable if not _is_spoilt(move.before)), None):
            plan.wanted[path] = sound
        elif now.entry is not None and moves[-1].before.entry is None:
            plan.remove(path, moves[-1].step)
    elif earlier and path in plan.history and os.path.basename(path) != "shallow":
        plan.rewind(path, force=False)
        if path in plan.left or plan.result(path).entry is None:
            plan.drop(path)


def _remove_mismatched_index(plan: Plan, path: str) -> None:
    """The index of a pack ends with the pack's checksum, and then its own."""
    index, pack = plan.result(path), plan.result(path.removesuffix(".idx") + ".pack")
    if path.endswith(".idx") and index.is_file and plan.moves(path)[-1].before.entry is None:
        ending, checksum = (index.read(MAX_READ) or b"")[-64:], _checksum(pack) if pack.is_file else b""
        is_orphan = not pack.is_file and pack.path in plan.wanted
        if is_orphan or (ending and checksum and checksum not in ending):
            plan.remove(path, plan.moves(path)[-1].step)


def remove_all(plan: Plan, repository: str, step: int) -> list[str]:
    """Of a repository that goes. Objects that nothing names are no reason to keep it. Gives their paths."""
    store = f"{repository}/objects"
    paths = list(walk([(store, disk.describe(store))], lambda _: False)) if plan.disk[store].entry else []
    for path in paths:
        plan.remove(path, step)
    return paths


def named_by(version: Version, repository: str) -> set[str]:
    """The objects that a ref, a log of one or an index needs."""
    if _NAMES_OBJECTS.fullmatch(version.path.removeprefix(repository + "/")):
        return {id.decode() for ids in _IDS.findall(version.read(MAX_READ) or b"") for id in ids if id.strip(b"0")}
    index = read_index(version.read(MAX_READ)) if os.path.basename(version.path) == "index" else None
    return set() if index is None else index.objects()


def lacking(plan: Plan, repository: str, ids: set[str]) -> set[str]:
    """Those that the repository will not hold once the plan is carried out."""
    store = f"{repository}/objects"
    places = [repository, *_alternates(plan.result(f"{store}/info/alternates"))] if ids else []
    ids = {id for id in ids if not plan.result(f"{store}/{id[:2]}/{id[2:]}").is_file}
    ids = {id for id in ids if not any(has_object(place, id) for place in places)}
    for path in plan.wanted if ids else ():
        if path.startswith(f"{store}/pack/") and path.endswith(".idx") and plan.result(path[:-3] + "pack").is_file:
            listing = plan.result(path).read(MAX_READ) or b""
            ids = {id for id in ids if not lists_object(listing, id)}
    return ids


def _is_spoilt(version: Version) -> bool:
    if version.is_file and _CHECKSUMMED.fullmatch(version.path):
        return _checksum(version) is None
    return version.is_file and is_damaged(version.path, version.pieces())


def _checksum(version: Version) -> bytes | None:
    """The hash of the rest, with which a pack and its tables end. None if wrong, and empty if unreadable."""
    hashes, tail = {size: hashlib.new(name) for size, name in _HASHES.items()}, b""
    try:
        for piece in version.pieces():
            data = tail + piece
            tail = data[-32:]
            for one in hashes.values():
                one.update(data[:-32])
    except OSError:
        return b""
    for size, one in hashes.items():
        one.update(tail[:-size])
        if one.digest() == tail[-size:]:
            return tail[-size:]
    return None


def _alternates(listing: Version) -> list[str]:
    objects = os.path.dirname(os.path.dirname(listing.path))
    lines = [os.fsdecode(line) for line in (listing.read(65536) or b"").splitlines() if b"\0" not in line]
    return [os.path.dirname(os.path.realpath(os.path.join(objects, line))) for line in lines if line]
