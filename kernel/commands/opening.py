"""Opens a session, or resumes one. Resuming can change the grants, and can only raise the label."""

import os
import pwd

from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.control import OpenSession, SessionOpened
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.grants import DEFAULTS, grant_of
from lockgate.capabilities.labels import Label
from lockgate.capabilities.policy import Table
from lockgate.capabilities.stored.record import OTHER, Record, Remembered, label_facts
from lockgate.kernel.core import Kernel
from lockgate.kernel.front import Front
from lockgate.kernel.granting import check_grant
from lockgate.kernel.store.ledger import Facts


async def open_session(kernel: Kernel, front: Front, command: OpenSession) -> None:
    table = (await kernel.policies.current()).table
    id, record = record_for(kernel, table, command)
    if command.warm and (route := table.route_for(record.history.label.level, record.route)):
        kernel.supervisor.template(route.api, table.sandbox)
    confinement = await kernel.supervisor.confinement(table.sandbox)
    with kernel.store.database.transaction(), kernel.sessions.use(id or kernel.sessions.create(record)) as session:
        if session.running:
            raise Misuse(f"session {session.id} is already running")
        with session.change():
            # From the record as it is under the lock: another kernel may have raised its label meanwhile.
            session.record = record = _changed(table, command, session.record)
            session.changed()
            label = label_facts(session.label, table)
            facts: Facts = {"actor": record.actor, "policy": table.digest, "label": label}
            session.write(
                "session",
                facts | confinement.model_dump(exclude={"kind"}),
                {"grants": None if record.grants is None else list(record.grants), "folder": record.folder},
            )
    kernel.background.start_soon(kernel.gates.warm, session.id, table.sandbox)
    opened = SessionOpened(session=session.id, label=session.label)
    await front.emit(kernel.secrets.strike_json(opened.model_dump_json().encode()))


def record_for(kernel: Kernel, table: Table, command: OpenSession) -> tuple[str | None, Record]:
    """The session that the command resumes, if any, and the record that it would have."""
    id = None if command.resume is None else kernel.store.find_session(command.resume)
    if id is not None:
        record = kernel.sessions.read(id).record
    elif command.folder is None:
        raise Misuse("a new session needs a working folder")
    else:
        history = Remembered(label=Label(level=table.levels.lowest))
        record = Record(folder="/", grants=None, expires=None, audience=None, actor=person(), history=history)
    record = _changed(table, command, record)
    check_grant(grant_of(table, record.folder, record.grants and [one for one in record.grants if one != DEFAULTS]))
    if id is not None and record.expires is not None and record.expires.left() <= 0:
        raise Misuse(f"the time granted to session {id} has run out; give it more with --for")
    return id, record


def person() -> str:
    try:
        return f"user:{pwd.getpwuid(os.getuid()).pw_name}"
    except KeyError:
        return f"user:{os.getuid()}"


def _changed(table: Table, command: OpenSession, record: Record) -> Record:
    folder = record.folder if command.folder is None else os.path.realpath(command.folder)
    if not os.path.isdir(folder):
        raise Misuse(f"the working folder {folder} does not exist")
    changes: dict[str, object] = {"folder": folder, "route": record.route if command.route is None else command.route}
    if command.grants is not None:
        changes["grants"] = command.grants
    if command.seconds is not None:
        changes["expires"] = Deadline.after(command.seconds)
    if (audience := command.audience) is not None:
        changes["audience"] = None if audience == "owner" and audience not in table.audiences else audience
    if command.level is not None and command.level not in record.typed_levels:
        changes["typed_levels"] = (*record.typed_levels, command.level)
    if command.job is not None:
        changes["actor"] = f"job:{command.job}"
    if command.gateway:
        changes |= {"gateway": True, "actor": "gateway"}
    if command.guest:
        changes |= {"guest": True, "actor": "exec"}
    changes["history"] = record.history.model_copy(update={"label": _raised(table, command, record.history.label)})
    return record.model_copy(update=changes)


def _raised(table: Table, command: OpenSession, label: Label) -> Label:
    if command.gateway:
        label = table.levels.join(label, _given(table, "the client's context", table.default_level, trusted=False))
    if command.level is not None:
        label = table.levels.join(label, _given(table, "what you marked with --level", command.level, trusted=True))
    return label


def _given(table: Table, source: str, level: str, *, trusted: bool) -> Label:
    return table.levels.label(source, level, topics=() if level == table.levels.lowest else (OTHER,), trusted=trusted)
