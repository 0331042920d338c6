"""What a front end can look up in the state folder."""

import contextlib
import functools
import json

import trio

from lockgate.capabilities import commands
from lockgate.capabilities.events import Classified, LedgerEntry, LedgerPage, Overview
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.store.keys import Vault
from lockgate.kernel.store.ledger import Facts

MAX_DETAIL = 128 * 1024
"""So that a page of rows fits in a frame."""


async def list_sessions(kernel: Kernel, front: Front, command: commands.ListSessions) -> None:
    """A search has to decrypt each session in turn, so it stops as soon as the page is full."""
    kernel.sessions.recover()
    where = "status = coalesce(?, status) AND level = coalesce(?, level) AND stopped >= ? AND id >= ? AND id < ?"
    start = "" if command.session is None else kernel.store.find_session(command.session)
    values = (command.status, command.level, command.stopped, start, start + "~")
    ids = [
        id
        for (id,) in kernel.store.database.all(f"SELECT id FROM sessions WHERE {where} ORDER BY updated DESC", *values)
    ]
    words = command.search.casefold().split()
    skip, left = (command.offset, command.limit) if words else (0, command.limit)
    for id in ids if words else ids[command.offset :]:
        if not left:
            break
        await trio.lowlevel.checkpoint()
        info = kernel.sessions.info(id)
        text = " ".join(
            [id, info.task, info.folder, info.actor, *info.label.topics, *(one.name for one in info.label.sources)]
        )
        if all(word in text.casefold() for word in words) and (skip := skip - 1) < 0:
            left -= 1
            await front.emit(info)


async def look(kernel: Kernel, front: Front, command: commands.Look) -> None:
    held, (sessions,) = len(kernel.store.held.all()), kernel.store.database.one("SELECT count(*) FROM sessions")
    await front.emit(Overview(rows=kernel.store.ledger.head(), held=held, sessions=sessions))


async def sign_ledger(kernel: Kernel, front: Front, command: commands.SignLedger) -> None:
    with kernel.store.database.transaction():
        kernel.store.ledger.sign()
        ((row, _),) = next(kernel.store.ledger.pages(None, 1, None))
    await front.emit(LedgerPage(entries=(LedgerEntry(row=row, detail=None),)))


async def list_classified(kernel: Kernel, front: Front, command: commands.ListClassified) -> None:
    for definition, tool, public in kernel.store.classifications.all():
        await front.emit(Classified(definition=definition, tool=tool, public=bool(public)))


async def unclassify(kernel: Kernel, front: Front, command: commands.Unclassify) -> None:
    with kernel.store.database.transaction():
        if not kernel.store.classifications.remove(command.definition):
            raise Misuse("no tool has been classified under that definition")
        kernel.store.ledger.append(None, "unclassified", {"definition": command.definition})


async def list_held(kernel: Kernel, front: Front, command: commands.ListHeld) -> None:
    for id, _ in kernel.store.held.all():
        if held := kernel.store.held.get(id):
            await front.emit(held.ask)


async def list_standing(kernel: Kernel, front: Front, command: commands.ListStanding) -> None:
    for answer in kernel.store.standing.all():
        await front.emit(answer)


async def revoke_standing(kernel: Kernel, front: Front, command: commands.RevokeStanding) -> None:
    with kernel.store.database.transaction():
        if not kernel.store.standing.remove(id := command.id.strip().lower()):
            raise Misuse(f"there is no standing answer {command.id!r}; `lockgate approvals` lists them")
        kernel.store.ledger.append(None, "revoke", {"id": id})


async def read_ledger(kernel: Kernel, front: Front, command: commands.ReadLedger) -> None:
    session = None if command.session is None else kernel.store.find_session(command.session)
    vault_of = functools.lru_cache(maxsize=256)(kernel.store.vault)
    for page in kernel.store.ledger.pages(session, command.last, command.before):
        entries = (
            LedgerEntry(
                row=row,
                detail=_detail(vault_of(row.session), sealed) if command.detail and row.session else None,
            )
            for row, sealed in page
        )
        await front.emit(LedgerPage(entries=tuple(entries)))


def _detail(vault: Vault | None, sealed: bytes | None) -> Facts | None:
    if vault is not None and sealed is not None:
        with contextlib.suppress(Failure):
            detail: Facts = json.loads(vault.open("detail", sealed))
            detail.pop("history", None)
            return detail if len(sealed) <= MAX_DETAIL else detail | {"arguments": "(too long to show)"}
    return None
