"""Shows what was set aside, and puts it back. An item that is wholly back leaves the list."""

import trio

from lockgate.capabilities import commands
from lockgate.capabilities.events import SetAside, SetAsideFile
from lockgate.kernel import parts
from lockgate.kernel.commands.putting_back import Recorded, report, take_back
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.programs.changes import Record, printable
from lockgate.kernel.programs.copies import copies_of
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.keys import Vault
from lockgate.workers.keeper.tree import Entry


async def show(kernel: Kernel, front: Front, command: commands.ShowSetAside) -> None:
    session = kernel.sessions.read(_session_of(kernel, command.id))
    record = Record.decode(kernel.store.set_aside.body(command.id, session.vault))
    for path, (entry, _) in sorted(record.differences.items()):
        await front.emit(await _shown(kernel, session, printable(path), entry))


async def restore(kernel: Kernel, front: Front, command: commands.Restore) -> None:
    await parts.recover_programs(kernel)
    id, items = command.id, kernel.store.set_aside

    def finish(one: Recorded, standing: set[str]) -> None:
        if not standing:
            items.remove(id)

    async with kernel.one_write:
        with kernel.sessions.use(_session_of(kernel, id)) as session:
            record, label = Record.decode(items.body(id, session.vault)), _summary(kernel, id, session.vault).label
            changes, reason = [Recorded(id, session, record, label)], f"you restored item {id} over it"
            outcomes = await take_back(kernel, session, changes, finish, act="restore", reason=reason, force=True)
    await report(front, outcomes)


def _session_of(kernel: Kernel, id: int) -> str:
    if (session := kernel.store.set_aside.sessions().get(id)) is None:
        raise Misuse(f"nothing is set aside under the number {id}; `lockgate restore` lists what is")
    return session


def _summary(kernel: Kernel, id: int, vault: Vault) -> SetAside:
    return SetAside.model_validate_json(kernel.store.set_aside.summary(id, vault)).model_copy(update={"id": id})


async def _shown(kernel: Kernel, session: Session, path: str, entry: Entry | None) -> SetAsideFile:
    def first_piece(content: str) -> bytes:
        with copies_of(kernel.state_path, session.id, session.vault) as copies:
            return next(copies.pieces(content), b"")

    if entry is None:
        return SetAsideFile(path=path, kind="absent")
    if entry.is_folder or entry.content is None:
        return SetAsideFile(path=path, kind="folder" if entry.is_folder else "lost", mode=entry.mode)
    if entry.kind == "link":
        return SetAsideFile(path=path, kind="link", text=printable(entry.content))
    data = await trio.to_thread.run_sync(first_piece, entry.content)
    text = kernel.secrets.strike_bytes(data).decode(errors="backslashreplace")
    return SetAsideFile(path=path, kind="file", mode=entry.mode, text=text, unshown=max(entry.size - len(data), 0))
