"""Where changes to a repository must stand, plans to add back what they took. Nothing is replaced. It blocks."""

import os
import re
import time
from collections.abc import Iterator

from lockgate.workers.keeper import disk
from lockgate.workers.keeper.object_stores import MAX_READ, lacking, named_by
from lockgate.workers.keeper.rewinding import Move, Plan, inside
from lockgate.workers.keeper.tree import Entry, walk
from lockgate.workers.keeper.versions import Pieces, Version, above

TIPS = "refs/lockgate"

_SETTINGS = re.compile(r"config|config\.worktree|description|(hooks|info)/.+", re.DOTALL)
_LOOSE = re.compile(r"refs/.+|(worktrees/[^/]+/)?HEAD")
_REF_LOG = re.compile(r"logs/refs/.+")
_PACKED = re.compile(rb"^([0-9a-f]{40}|[0-9a-f]{64}) (refs/.+)$", re.MULTILINE)
_LOGGED = re.compile(rb"^[0-9a-f]{40,64} ([0-9a-f]{40,64}) ", re.MULTILINE)
_BAD_NAME = re.compile(r"[\0- ~^:?*\[\\\x7f]|\.\.|@\{|/[./]|\.lock(/|$)|[./]$")


def salvage(plan: Plan, repository: str, paths: list[str], copies: Pieces) -> bool:
    """`paths` are those of the repository that have moves standing. Gives whether a tip is kept under `TIPS`."""
    if not plan.result(f"{repository}/HEAD").is_file:
        _put_back_whole(plan, repository)
    if not plan.result(f"{repository}/HEAD").is_file:
        return False
    moves = {path.removeprefix(repository + "/"): list(_of_others(plan.standing[path])) for path in paths}
    for name in filter(_SETTINGS.fullmatch, moves):
        for move in moves[name]:
            if move.after.entry is None and name != "info/refs":
                _add(plan, move.before.path, move)
    refs = _refs(plan, repository)
    tips = [tip for tip in _lost_tips(plan, repository, moves) if not _BAD_NAME.search(tip[0])]
    missing = lacking(plan, repository, {id for _, id, _, _ in tips})
    for name, id, move, deleted in tips:
        if id in missing or refs.get(name) == id:
            continue
        if not deleted or any(f"{name}/".startswith(f"{one}/") or one.startswith(f"{name}/") for one in refs):
            if id in refs.values():
                continue
            name = f"{TIPS}/{id[:12]}/{name.removeprefix('refs/')}"
        entry = Entry("file", 0o644, len(id) + 1, time.time_ns(), 0, 0, copies.store(f"{id}\n".encode()))
        _add(plan, f"{repository}/{name}", move._replace(before=Version(move.before.path, entry, copies)))
        refs[name] = id
        for log in moves.get(f"logs/{name}", ()):
            if log.step == move.step and not lacking(plan, repository, named_by(log.before, repository)):
                _add(plan, log.before.path, log)
    return any(name.startswith(TIPS + "/") for name in refs)


def _lost_tips(plan: Plan, repository: str, moves: dict[str, list[Move]]) -> Iterator[tuple[str, str, Move, bool]]:
    """Each ref's name, an object that a move took it off, that move, and whether it deleted the ref."""
    packings = plan.moves(f"{repository}/packed-refs")
    for name in filter(_LOOSE.fullmatch, moves):
        for move in moves[name]:
            since = [one for one in packings if one.step >= move.step]
            ids = named_by(move.before, repository)
            if move.before.entry is None and _was_written(move) and name.startswith("refs/"):  # packed, if anywhere
                packed = _packed(since[-1].before if since else plan.disk[f"{repository}/packed-refs"])
                logged = [
                    _logged(log.before) for log in plan.moves(f"{repository}/logs/{name}") if log.step == move.step
                ]
                ids = set(logged[0][-1:] if logged and logged[0] else [packed[name]] if name in packed else [])
            repacked = any(one.step == move.step and name in _packed(one.after) for one in since)
            for id in ids:
                if not (repacked and move.after.entry is None and _packed(since[-1].after)[name] == id):
                    yield name, id, move, move.after.entry is None and not repacked and name.startswith("refs/")
    for move in moves.get("packed-refs", ()):
        after = _packed(move.after)
        for name, id in _packed(move.before).items():
            loose = [one for one in plan.moves(f"{repository}/{name}") if one.step == move.step]
            if after.get(name) != id and not any(one.before.is_file for one in loose):
                yield name, id, move, name not in after and not any(map(_was_written, loose))
    for log in filter(_REF_LOG.fullmatch, moves):  # a packed ref that was moved, and packed again, left only its log
        name = log.removeprefix("logs/")
        steps = {one.step for one in (*plan.moves(f"{repository}/{name}"), *packings)}
        for move in moves[log]:
            if move.step not in steps:
                yield from ((name, id, move, False) for id in _logged(move.before)[-1:])
    stash = f"{repository}/logs/refs/stash"
    for move in moves.get("logs/refs/stash", ()):
        for id in _logged(move.before):
            if id not in _logged(plan.result(stash)):
                yield "refs/stash", id, move, False


def _was_written(move: Move) -> bool:
    """What the command left may be unknown, if someone changed it again before the command ended."""
    return move.after.entry is not None and not move.after.is_folder


def _of_others(moves: list[Move]) -> Iterator[Move]:
    """Those that replaced something other than the session's own work."""
    for move, earlier in zip(moves, [*moves[1:], None], strict=True):
        is_shared = move.before.path.endswith(("/packed-refs", "/logs/refs/stash"))
        if earlier is None or is_shared or move.before.entry is None or not move.before.matches(earlier.after):
            yield move


def _put_back_whole(plan: Plan, repository: str) -> None:
    """Where no repository is left: only stray files in its folder, or a new one around a submodule's."""
    removals = [move.step for move in plan.standing.get(f"{repository}/HEAD", ())[:1] if move.after.entry is None]
    has_folder = plan.result(repository).is_folder
    for path in inside(plan.standing, {repository}):
        if not has_folder:
            plan.drop(path)
        for move in plan.standing[path]:
            if move.step in removals:
                _add(plan, path, move)


def _add(plan: Plan, path: str, move: Move) -> None:
    is_free = plan.result(path).entry is None and plan.disk[path].entry is None
    is_blocked = any(one.entry and not one.is_folder for one in map(plan.result, above(path)))
    if is_free and not is_blocked and move.before.entry and move.before.can_be_made:
        plan.wanted[path] = move


def _refs(plan: Plan, repository: str) -> dict[str, str]:
    """As they are to be. A symbolic one has no id."""
    folder = f"{repository}/refs"
    found = walk([(folder, disk.describe(folder))], lambda _: False) if plan.disk[folder].is_folder else {}
    loose = [one for one in map(plan.result, {*found, *inside(plan.wanted, {folder})}) if one.is_file]
    ids = {one.path.removeprefix(repository + "/"): min(named_by(one, repository), default="") for one in loose}
    return _packed(plan.result(f"{repository}/packed-refs")) | ids


def _packed(version: Version) -> dict[str, str]:
    return {os.fsdecode(name): id.decode() for id, name in _PACKED.findall(version.read(MAX_READ) or b"")}


def _logged(version: Version) -> list[str]:
    return [id.decode() for id in _LOGGED.findall(version.read(MAX_READ) or b"")]
