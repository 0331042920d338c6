"""Serves an IMAP driver: a logged-in connection with secrets blanked, ids and undo records, all for one account."""

import contextlib
import functools
import json
import os
import re
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import trio

from lockgate.capabilities import clock
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.mailboxes import BLANK, USER_AGENT, KeepUndo, LogIn, Release, SignIds
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.relay import Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.scopes import MailScope, Scope
from lockgate.kernel.brokers.mail.login import LONGEST_LINE, Server, log_in
from lockgate.kernel.drivers import Driver, Driving, Table, answer_of
from lockgate.kernel.owners import OwnersCall
from lockgate.kernel.permit import Permit
from lockgate.kernel.requests.undoing import Undoing
from lockgate.kernel.store.keys import Vault, create_key, read_key
from lockgate.kernel.store.undo import Change

IDLE_SECONDS = 60
"""Past this a router may have forgotten the connection, and trying it would only wait for the time-out."""
_ENDS_AN_ANSWER = re.compile(rb"\n\w+ OK[^\n]*\n\Z")


@dataclass
class _Relay:
    server: Server
    session: str
    released: float = 0.0
    undo_rows: list[int] = field(default_factory=list)


_in_use: WeakKeyDictionary[Driving, _Relay] = WeakKeyDictionary()
_idle: dict[str, _Relay] = {}
"""By account. A driver could leave a connection in any state, so it is never given to another session's."""


def driver(entry: str, permit: Permit | None = None) -> Driver:
    """With a `permit`, its use has been decided already."""
    connect = _decide if permit is None else functools.partial(_connect, permit)
    table: Table = {LogIn: connect, Send: _send, Receive: _receive, Release: _release, SignIds: _sign, KeepUndo: _keep}
    return Driver(f"lockgate.workers.drivers.imap.{entry}", table, _settings)


async def put_back(undoing: Undoing) -> str | None:
    record = undoing.change.after
    request = f"{'force' if undoing.force else 'undo'} {record}"
    return await ask_as_owner(undoing.call, json.loads(record)["account"], request) or None


async def ask_as_owner(call: OwnersCall, account: str, request: str) -> str:
    job = Driving(call, call.claim(MailScope(account=account, access="write")), ())
    return (await answer_of(driver("owner"), job, request.encode())).decode(errors="replace")[:1_000]


def keyed_digest(state: str, data: bytes) -> str:
    """Under a key that the kernels of one state folder share, so that it outlives a session."""
    if not os.path.exists(path := os.path.join(state, "mail.key")):
        create_key(path)
    return Vault(read_key(path)).digest(data)


def _settings(grant: Grant, scope: Scope) -> JsonObject:
    if not isinstance(scope, MailScope) or (account := grant.table.resource("mailbox", scope.account)) is None:
        raise Refuse("denied", "The policy no longer has that mailbox.")
    return account.settings


def _account(job: Driving) -> str:
    assert isinstance(job.claims.scope, MailScope)
    return job.claims.scope.account


def _relay(job: Driving) -> _Relay:
    if job not in _in_use:
        raise Refuse("failed", "Its driver is not logged in.")
    return _in_use[job]


async def _decide(job: Driving, request: LogIn) -> Done:
    for claims in (*job.others, job.claims):
        if not isinstance(claims.scope, MailScope) or claims.scope.access not in ("read", "write"):
            raise job.call.stop("handle", "That is not a handle to read or change mail.")
        permit = await job.call.permit(claims, claims.scope)
        job.call.has_read(permit.bounds.label)
    return await _connect(permit, job, request)


async def _connect(permit: Permit, job: Driving, request: LogIn) -> Done:
    if job in _in_use:
        raise Refuse("failed", "Its driver is logged in already.")
    account, session = _account(job), "owner" if job.call.by_owner else job.context.session.id
    job.afterwards.callback(_hang_up, job)
    if (idle := _idle.pop(account, None)) is not None:
        _in_use[job], login = idle, permit.grant.table.resources[account].logins.get("imap")
        if (idle.session, idle.server.login) == (session, login) and clock.now() - idle.released < IDLE_SECONDS:
            with contextlib.suppress(Refuse):
                if await idle.server.imap("NOOP") is not None:
                    return Done()
        _hang_up(job)
    _in_use[job] = _Relay(await log_in(permit, job.context.kernel.secrets, "imap"), session)
    return Done()


def _hang_up(job: Driving) -> None:
    if (relay := _in_use.pop(job, None)) is not None:
        relay.server.connection.close()


async def _release(job: Driving, request: Release) -> Done:
    kept = _Relay(_relay(job).server, _relay(job).session, clock.now())
    del _in_use[job]
    if (older := _idle.get(_account(job))) is not None:
        older.server.connection.close()
    _idle[_account(job)] = kept
    return Done()


async def _send(job: Driving, request: Send) -> Done:
    job.call.charge(job.claims, len(request.data))
    await _relay(job).server.send(request.data)
    return Done()


async def _receive(job: Driving, request: Receive) -> Chunk:
    """Whole lines, so that where a piece ends tells nothing of a secret, and none is split."""
    server = _relay(job).server
    if b"\n" not in server.unread:
        await server.receive()
    # TLS gives a record at a time, and a long message would take thousands of turns.
    with trio.move_on_after(0.02):
        while 8_192 <= len(server.unread) < CHUNK // 2 and not _ENDS_AN_ANSWER.search(server.unread[-512:]):
            await server.receive()
    data = job.context.kernel.secrets.blank(server.unread, BLANK)
    end = max(data.rfind(b"\n") + 1, len(data) - LONGEST_LINE)
    data, server.unread = data[:end], data[end:]
    job.call.charge(job.claims, len(data))
    # Else a model could mail its owner a link that holds data, read it back, and have it count as quoted.
    if f"User-Agent: {USER_AGENT}".encode() in data:
        job.call.read_own_writing = True
    return Chunk(stream=0, data=data, last=False)


async def _sign(job: Driving, request: SignIds) -> Chunk:
    stems, state = [f"{_account(job)}/{stem}" for stem in request.stems], job.context.kernel.state_path
    ids = [f"{stem}-{keyed_digest(state, stem.encode())[:8]}" for stem in stems]
    return Chunk(stream=0, data=json.dumps(ids).encode(), last=True)


async def _keep(job: Driving, request: KeepUndo) -> Done:
    """The kernel names the account, so that no record can lead undo to another."""
    session, account, rows = job.context.session, _account(job), _relay(job).undo_rows
    job.call.charge(job.claims, len(request.model_dump_json()))
    with session.store.database.transaction():
        if rows and not request.acts:
            session.store.undo.remove(rows.pop())
        for name, act in request.acts.items():
            change = Change(kind="mail", path=f"{account}/{name}", after=json.dumps({"account": account, "act": act}))
            rows.append(session.store.undo.keep(session.id, change, None if request.creates else b""))
    return Done()
