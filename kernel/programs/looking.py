"""Has a session's keeper look at a program's folders. It can hide more than the kernel does, and never less."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.guards import KEY_WORDS
from lockgate.capabilities.programs import Program, outermost
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.core import Kernel
from lockgate.kernel.programs.copies import file_of
from lockgate.kernel.programs.extent import GrantedExtent
from lockgate.kernel.programs.keepers import checked
from lockgate.kernel.programs.launch import launch
from lockgate.kernel.sessions import Session
from lockgate.sandbox import disk
from lockgate.sandbox.peers import Peer, Table

SCANNED_BYTES = 64 * 1024
HISTORY_SECONDS, MAX_HISTORY = 20, 64 * 1024 * 1024
EDITED, INCLUDED = "edited-secret", "included-path-1"
"""The kinds of blob in which keepers' findings outlast a session. `workers/keeper/folders.py` says what they are."""


@dataclass
class _View:
    hidden: dict[str, str]
    """Each path that the program must not read, with words that complete "PATH ..."."""
    in_history: list[str]
    """The secret-looking files that are not hidden, because git's history shows them."""
    included: list[tuple[str, str, str]]
    terms: dict[str, Any]
    """The first line of the journal, for the program's warden."""


@dataclass
class Watch(_View):
    session: str
    draft: Program | str | None
    """Its command, variables and installs, or why it may not run. The keeper's warden says, and the keeper does not."""
    journal: int | None = None
    notes: list[str] = field(default_factory=list)
    """What the guard did, for the program's caller."""


async def look(kernel: Kernel, session: Session, extent: GrantedExtent, labelled: dict[str, str]) -> Watch:
    """`labelled` is what must be hidden whatever it holds. While the keeper looks, the store goes to disk."""
    grant, blobs, roots, confined = extent.grant, kernel.store.blobs, extent.readable, extent.confined
    keeper, included = kernel.keepers.of(session.id, grant.table.sandbox), [one.name for one in blobs.list(INCLUDED)]
    folders = {"readable": roots, "writable": extent.writable, "start": extent.starting_folder}
    order = folders | {
        "guards": grant.guards.model_dump_json(),
        "granted": [root.path for root in grant.roots if root.owned],
        "reveal": [(entry.path, entry.reveal) for entry in grant.table.paths],
        "accept": confined.accept,
        "edited": {one.name: one.head.decode() for one in blobs.list(EDITED)},
        "included": included,
        "writable_files": [one.path for one in extent.folders if one.write and not os.path.isdir(one.path)],
    }
    wanted = folders | {
        "command": confined.command,
        "env": confined.env,
        "has_secrets": bool(confined.real_secrets or extent.services),
        "path": os.environ.get("PATH", os.defpath),
        "policy_folder": grant.table.folder,
        "redirected": extent.redirected,
        "set_apart": extent.set_apart,
        "fetched": next((secret.origin for secret in grant.table.secrets if secret.command), None),
    }

    def search(named: object) -> list[str]:
        """For the policy's secrets. The keeper is told only which files it must still read for a private key."""
        inside, closed = _prefixes(roots), _prefixes(one.casefold() for one in (*labelled, *grant.guards.private))
        given, ordinary = checked(list[str], named), set[str]()
        plain = (path for path in given if os.path.normpath(path) == path and not path.startswith("//"))
        changed = [path for path in plain if f"{path}/".startswith(inside)]
        keeper.secret_holders.difference_update(changed)
        starts, holds_secret = disk.starts_of(changed, lambda _: SCANNED_BYTES), kernel.secrets.appear_in
        while batch := list(itertools.islice(starts, 32)):
            if holds_secret(b"".join(start for _, _, start in batch)):
                keeper.secret_holders.update(path for path, _, start in batch if holds_secret(start))
            for path, status, start in batch:
                private = (status.st_dev, status.st_ino) in grant.guards.identities
                if not (private or KEY_WORDS in start or f"{path.casefold()}/".startswith(closed)):
                    ordinary.add(path)
        return [path for path in given if path not in ordinary]

    def job(peer: Peer, warden: Peer) -> tuple[Watch, bool]:
        peer.send("look", order | {"labelled": (own := present(labelled)), "spellings": kernel.secrets.spellings})
        kernel.store.database.sync()
        view = checked(_View, peer.reply({**_history(kernel, session, roots, [*own]), "changed": search}))
        holders = sorted(path for path in keeper.secret_holders if any(beneath(path, root) for root in roots))
        view.hidden |= present(dict.fromkeys(holders, "holds one of the policy's secrets"))
        view.hidden |= {path: own[path] for path in outermost(own)}
        draft, spare_holds = checked(tuple[Program | str | None, bool], warden.ask("prepare", wanted))
        return Watch(**vars(view), session=session.id, draft=draft), spare_holds

    watch, spare_holds = await keeper.work(grant.guards, {"readable": roots, "closed": [*labelled]}, job)
    if not spare_holds:
        keeper.drop_spare()
    for name in set(map(json.dumps, watch.included)).difference(included):
        blobs.put(INCLUDED, None, name)
    return watch


def present(paths: dict[str, str]) -> dict[str, str]:
    """A link has nothing to hide but its target, which Linux shows to whoever can see its name."""
    found = (path for path in paths if os.path.lexists(path) and not os.path.islink(path))
    return {path: paths[path] for path in found if os.path.realpath(path) == path}


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(folder.rstrip("/") + "/" for folder in folders)


def _history(kernel: Kernel, session: Session, roots: tuple[str, ...], hidden: list[str]) -> Table:
    """What a keeper needs to learn and keep git's history. A delegate begins after its parent could have committed."""

    def first(one: Session = session) -> Session:
        return first(trio.from_thread.run_sync(kernel.sessions.read, one.record.parent)) if one.record.parent else one

    def load() -> bytes:
        with contextlib.suppress(FileNotFoundError, Failure):
            return first().vault.open("history", Path(file_of(kernel.state_path, first().id, "history")).read_bytes())
        return b""

    def save(data: bytes) -> None:
        path = file_of(kernel.state_path, first().id, "history")
        Path(draft := f"{path}.{session.id}").write_bytes(first().vault.seal("history", data))
        os.replace(draft, path)

    async def run(argv: list[str], also_hidden: list[str]) -> bytes:
        """It has no network, and nothing to write."""
        program, output = Program(argv=tuple(argv), readable=roots, hidden=(*hidden, *also_hidden)), bytearray()
        with trio.move_on_after(HISTORY_SECONDS), contextlib.suppress(Failure):
            async with launch(kernel, program) as running:
                while len(output) < MAX_HISTORY and (data := await running.stdout.receive_some()):
                    output += data
        return bytes(output)

    return {"load_history": load, "save_history": save, "run": lambda *given: trio.from_thread.run(run, *given)}
