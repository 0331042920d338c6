"""The kernel's `BlobStore`. It seals heads and bodies, and reads neither, except for a note's label."""

import json
import os
from collections.abc import Sequence

from lockgate.capabilities.blobs import Blob
from lockgate.capabilities.clock import Deadline
from lockgate.capabilities.failures import Failure
from lockgate.capabilities.labels import Label
from lockgate.kernel.spool import Spool
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import SEAL_BYTES, Vault, create_key, read_key, session_vault

# The purposes under which a kind's head and body are sealed. None, or no row, means in the clear.
# Notes have a key of their own, so that they outlive their writer. All else is under its session's.
SEALED: dict[str, tuple[str | None, str | None]] = {
    "transcript": (None, "transcript"),
    "exchange": (None, "exchange"),
    "held": (None, "held"),
    "settled": (None, "settled"),
    "undo": ("change", "content"),
    "set-aside": ("set-aside summary", "set-aside"),
    "note": ("note", "note"),
}


class Blobs:
    def __init__(self, database: Database, folder: str) -> None:
        self._database, self._folder = database, folder

    def put(
        self,
        kind: str,
        session: str | None,
        name: str | None,
        head: bytes = b"",
        body: bytes | Spool | None = None,
        *,
        replace: bool = False,
        seconds: float | None = None,
    ) -> int | None:
        expires = None if seconds is None else Deadline.after(seconds).model_dump_json()
        pieces, size = (None, 0) if body is None else (iter(Spool(body)), len(body))
        with self._database.transaction():
            taken = self._database.one("SELECT id FROM blobs WHERE kind = ? AND name = ?", kind, name)
            if taken and not replace:
                return None
            if kind in SEALED:
                (for_head, for_body), vault = SEALED[kind], self._vault(kind, session)
                if vault is None:
                    raise Failure(f"there is no session's key to seal the {kind} record with")
                head = vault.seal(for_head, head) if for_head else head
                if for_body and pieces:
                    pieces, size = vault.seal_pieces(for_body, pieces), size + SEAL_BYTES
            count = "INSERT INTO blob_numbers VALUES (?, 1) ON CONFLICT (kind) DO UPDATE SET last = last + 1"
            if not taken:
                self._database.execute(count, kind)
            (id,) = taken or self._database.one("SELECT last FROM blob_numbers WHERE kind = ?", kind)
            row = kind, id, session, str(id) if name is None else name, expires, head
            if pieces is None:
                self._database.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, ?, NULL)", *row)
            else:
                query = "INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, ?, zeroblob(?))"
                self._database.fill("blobs", "body", self._database.execute(query, *row, size).lastrowid or 0, pieces)
        return int(id)

    def list(
        self, kind: str, session: str | None = None, name: str | None = None, *, heads: bool = True
    ) -> Sequence[Blob]:
        """It leaves out those that have expired, and those whose head is under a key that has been destroyed."""
        given = {"kind": kind, "session": session, "name": name}
        wanted = {column: value for column, value in given.items() if value is not None}
        where = " AND ".join(f"{column} = ?" for column in wanted)
        query = f"SELECT id, session, name, expires, head FROM blobs WHERE {where} ORDER BY +id"
        rows, found = self._database.all(query, *wanted.values()), []
        purpose = SEALED[kind][0] if heads and kind in SEALED else None
        vaults = {owner: self._vault(kind, owner) for owner in {row[1] for row in rows}} if purpose else {}
        for id, owner, its_name, expires, stored in rows:
            seconds, vault = expires and Deadline.model_validate_json(expires).left(), vaults.get(owner)
            if (seconds is None or seconds > 0) and (vault or not purpose):
                head = vault.open(purpose, stored) if vault and purpose else stored if heads else b""
                found.append(Blob(id=id, session=owner, name=its_name, head=head, seconds=seconds))
        return found

    def body(self, kind: str, name: str) -> bytes | None:
        query = "SELECT session, body FROM blobs WHERE kind = ? AND name = ?"
        session, body = self._database.one(query, kind, name) or (None, None)
        if body is None or kind not in SEALED or (purpose := SEALED[kind][1]) is None:
            return None if body is None else bytes(body)
        vault = self._vault(kind, session)
        return None if vault is None else vault.open(purpose, body)

    def remove(self, kind: str, name: str) -> bool:
        return self._database.execute("DELETE FROM blobs WHERE kind = ? AND name = ?", kind, name).rowcount == 1

    def drop(self, kind: str, session: str) -> None:
        # Looking first spares the write lock.
        if self._database.one("SELECT 1 FROM blobs WHERE session = ? AND kind = ? LIMIT 1", session, kind):
            self._database.execute("DELETE FROM blobs WHERE session = ? AND kind = ?", session, kind)

    def _vault(self, kind: str, session: str | None) -> Vault | None:
        if kind != "note":
            return None if session is None else session_vault(self._folder, session)
        path = os.path.join(self._folder, "memory.key")
        if not os.path.exists(path) and not self._database.one("SELECT 1 FROM blobs WHERE kind = 'note' LIMIT 1"):
            create_key(path)
        try:
            return Vault(read_key(path))
        except OSError as error:
            raise Failure(f"cannot read memory's key {path}: {error.strerror}") from None


def label_of(head: bytes) -> Label:
    """A note's head is a JSON object. It has its `writer`'s label, unless the owner has `relabelled` it."""
    fields = json.loads(head)
    return Label.model_validate_json(json.dumps(fields.get("relabelled") or fields["writer"]))


def with_labels(head: bytes, **labels: Label | None) -> bytes:
    fields = {name: label and label.model_dump(mode="json") for name, label in labels.items()}
    return json.dumps(json.loads(head) | fields).encode()
