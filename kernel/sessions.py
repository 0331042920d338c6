"""Sessions, which live on disk and are trusted in memory only while their lock is held.

One kernel at a time uses a session, under a lock that the system releases if that kernel dies. Every
change is stored, with its ledger row, before it takes effect.
"""

import contextlib
import fcntl
import itertools
import json
import os
from collections.abc import Iterator

from lockgate.capabilities import clock
from lockgate.capabilities.control import Status
from lockgate.capabilities.failures import Failure, Misuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.stored.record import Record, new_id
from lockgate.kernel.store.folder import Store
from lockgate.kernel.store.keys import Vault, create_key
from lockgate.kernel.store.ledger import Facts
from lockgate.sandbox import disk

MAX_RESTING = 128
_VERSIONS = itertools.count(1)


class Busy(Failure):
    """Another kernel is using the session."""


class Running(Busy, Misuse):
    """This kernel has a run going in the session."""


class Session:
    def __init__(self, store: Store, id: str, vault: Vault, record: Record, sealed: bytes = b"") -> None:
        self.store = store
        self.id = id
        self.vault = vault
        self.record = record
        self.sealed = sealed
        """`record` as it is stored."""
        self.running = False
        self.version = next(_VERSIONS)
        """Grows whenever a gate's copy of `record` is out of date."""

    @property
    def label(self) -> Label:
        return self.record.history.label

    @contextlib.contextmanager
    def change(self, *, durable: bool = True) -> Iterator[None]:
        """Store together what is written in the block, and `record` if it is replaced. Or else none of it."""
        before = self.record, self.sealed
        try:
            with self.store.database.transaction(durable=durable):
                yield
                if self.record is not before[0] and self.record != before[0]:
                    self.sealed = self.vault.seal("session", self.record.model_dump_json().encode())
                    query = "UPDATE sessions SET sealed = ?, level = ?, updated = ? WHERE id = ?"
                    self.store.database.execute(query, self.sealed, self.label.level, clock.timestamp(), self.id)
        except BaseException:
            self.record, self.sealed = before
            raise

    def update(self, **fields: object) -> None:
        """Only inside `change`."""
        self.record = self.record.model_copy(update=fields)

    def relabel(self, label: Label) -> None:
        """Only inside `change`."""
        if label != self.label:
            self.update(history=self.record.history.model_copy(update={"label": label}))

    def changed(self) -> None:
        self.version = next(_VERSIONS)

    def write(self, kind: str, facts: Facts, detail: Facts | bytes | None = None) -> None:
        """Add a ledger row. `facts` stay for ever in the clear, so content belongs in `detail`."""
        text = json.dumps(detail).encode() if isinstance(detail, dict) else detail
        sealed = None if text is None else self.vault.seal("detail", text)
        self.store.ledger.append(self.id, kind, facts, sealed)

    def begin(self, call: str) -> None:
        """Note an intent, in the same change as the row that states it."""
        self.store.database.execute("INSERT INTO intents VALUES (?, ?)", self.id, call)

    def finish(self, call: str, status: str, facts: Facts | None = None, reason: str | None = None) -> None:
        with self.change():
            self.store.database.execute("DELETE FROM intents WHERE session = ? AND call = ?", self.id, call)
            detail: Facts | None = None if reason is None else {"reason": reason}
            self.write("outcome", {"call": call, "status": status, **(facts or {})}, detail)

    def tally(self, *, calls: int = 0, stopped: int = 0, tokens: int = 0) -> None:
        """Totals for listings, so that those need not read the ledger."""
        query = "UPDATE sessions SET calls = calls + ?, stopped = max(stopped + ?, 0), tokens = tokens + ? WHERE id = ?"
        self.store.database.execute(query, calls, stopped, tokens, self.id)

    def set_status(self, status: Status) -> None:
        query = "UPDATE sessions SET status = ?, updated = ? WHERE id = ?"
        self.store.database.execute(query, status, clock.timestamp(), self.id)

    def recover(self) -> None:
        """Whoever left an intent unmatched is dead. What came of it is unknown, and it is never retried."""
        self.store.blobs.drop("waiting", self.id)
        unmatched = self.store.database.all("SELECT call FROM intents WHERE session = ?", self.id)
        if unmatched:
            self._remove_drafts()
        for (call,) in unmatched:
            with self.change():
                self.finish(call, "unknown")
                query = "UPDATE sessions SET status = 'interrupted' WHERE id = ? AND status = 'running'"
                self.store.database.execute(query, self.id)

    def _remove_drafts(self) -> None:
        """A write that was cut short leaves one, which holds the session's data without its label."""
        for id, change in self.store.undo.changes(self.id):
            folders = [os.path.dirname(change.path)] if change.kind == "file" else []
            if change.kind == "drafts":
                folders = os.fsdecode(self.store.undo.before(id) or b"").split("\0")
            for folder in folders:
                with contextlib.suppress(OSError):
                    disk.remove(os.path.join(folder, change.draft))
            if change.kind == "drafts":
                self.store.undo.remove(id)


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, tuple[Session, int]] = {}
        self._users: dict[str, int] = {}
        self._resting: dict[str, Session] = {}
        """The latest to be let go. One serves again only if its stored record is still the same bytes."""

    def create(self, record: Record) -> str:
        id, time = new_id(), clock.timestamp()
        create_key(self._store.key_path(id))
        vault = self._store.vault(id)
        assert vault is not None
        sealed = vault.seal("session", record.model_dump_json().encode())
        query = (
            "INSERT INTO sessions (id, parent, created, updated, status, level, sealed) VALUES (?, ?, ?, ?, ?, ?, ?)"
        )
        self._store.database.execute(query, id, record.parent, time, time, "new", record.history.label.level, sealed)
        return id

    @contextlib.contextmanager
    def use(self, name: str) -> Iterator[Session]:
        id = name if name in self._open or name in self._resting else self._store.find_session(name)
        if id not in self._open:
            self._open[id] = self._take(id)
        self._users[id] = self._users.get(id, 0) + 1
        try:
            yield self._open[id][0]
        finally:
            self._users[id] -= 1
            if not self._users[id]:
                del self._users[id]
                self._resting[id], lock = self._open.pop(id)
                os.close(lock)
                if len(self._resting) > MAX_RESTING:
                    del self._resting[next(iter(self._resting))]

    def recover(self) -> None:
        for (id,) in self._store.database.all("SELECT DISTINCT session FROM intents"):
            with contextlib.suppress(Failure), self.use(id):
                pass

    def read(self, id: str) -> Session:
        """A copy to look at, which takes no lock and must not be changed."""
        vault = self._store.vault(id)
        if vault is None:
            raise _forgotten(id)
        (sealed,) = self._store.database.one("SELECT sealed FROM sessions WHERE id = ?", id)
        return Session(self._store, id, vault, Record.model_validate_json(vault.open("session", sealed)), sealed)

    @contextlib.contextmanager
    def exclusive(self, id: str) -> Iterator[None]:
        """Hold a session that nothing else, here or in another kernel, is using. It need not be readable."""
        if id in self._open:
            raise Busy(f"session {id} is in use; try again when that ends")
        self._resting.pop(id, None)
        with contextlib.ExitStack() as held:
            if os.path.exists(self._store.key_path(id)):
                held.callback(os.close, self._lock(id))
            yield

    def _take(self, id: str) -> tuple[Session, int]:
        session = self._resting.pop(id, None)
        with contextlib.ExitStack() as undo:
            undo.callback(os.close, lock := self._lock(id))
            unchanged = "SELECT 1 FROM sessions WHERE id = ? AND sealed = ? AND NOT forgotten"
            if session is None or not self._store.database.one(unchanged, id, session.sealed):
                session = self.read(id)
            session.recover()
            undo.pop_all()
        return session, lock

    def _lock(self, id: str) -> int:
        try:
            lock = os.open(self._store.key_path(id), os.O_RDONLY)
        except FileNotFoundError:
            raise _forgotten(id) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            raise Busy(f"session {id} is in use by another process; try again when that ends") from None
        return lock


def _forgotten(id: str) -> Failure:
    return Failure(f"session {id} has been forgotten: its key is gone")
