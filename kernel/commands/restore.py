"""Shows what was set aside, and puts it back. An item that is wholly back leaves the list."""

import contextlib
import functools
import json

from lockgate.capabilities.control import Reported, Restore, ShowSetAside
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.labels import Label
from lockgate.kernel.commands.putting_back import Recorded, TakingBack
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.programs import copies
from lockgate.kernel.programs.changes import Record
from lockgate.kernel.programs.keepers import checked
from lockgate.kernel.programs.watch import recover
from lockgate.sandbox.peers import Peer


async def show(kernel: Kernel, front: Front, command: ShowSetAside) -> None:
    session, table = kernel.sessions.read(_session_of(kernel, command.id)), kernel.table

    def shown(path: str, pair: object, keeper: Peer, warden: Peer) -> str:
        with copies.serving(kernel.state_path, {session.id: session.vault}) as served:
            struck = {"fetch": lambda *piece: kernel.secrets.strike_bytes(checked(bytes, served["fetch"](*piece)))}
            return checked(str, keeper.ask("show", session.id, path, pair, table=struck))

    for one in sorted(_record(kernel, command.id).differences.items()):
        keeper = kernel.keepers.of(session.id, table.sandbox)
        await front.emit(Reported(parts=(await keeper.work(table.guards, None, functools.partial(shown, *one)),)))


async def restore(kernel: Kernel, front: Front, command: Restore) -> None:
    await recover(kernel)
    id, blobs = command.id, kernel.store.blobs

    def finish(one: Recorded, standing: set[str]) -> None:
        if not standing:
            blobs.remove("set-aside", str(id))

    with contextlib.closing(TakingBack(kernel)) as files:
        async with kernel.one_write:
            with kernel.sessions.use(_session_of(kernel, id)) as session:
                (item,) = blobs.list("set-aside", name=str(id))
                label = Label.model_validate_json(json.dumps(json.loads(item.head)["label"]))
                change = Recorded(id, session, _record(kernel, id), label)
                await files.round(session, [change], finish, "restore", f"you restored item {id} over it", True)
        await files.report(front)


def _session_of(kernel: Kernel, id: int) -> str:
    if not (found := kernel.store.blobs.list("set-aside", name=str(id), heads=False)):
        raise Misuse(f"nothing is set aside under the number {id}; `lockgate restore` lists what is")
    return found[0].session or ""


def _record(kernel: Kernel, id: int) -> Record:
    return Record.decode(kernel.store.blobs.body("set-aside", str(id)) or b"")
