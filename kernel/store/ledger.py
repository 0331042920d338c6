"""The ledger: rows are only appended, each chained to the last, with a signed checkpoint now and then."""

import hashlib
import hmac
import json
import os

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import JsonValue

from lockgate.capabilities import clock
from lockgate.capabilities.row_hash import GENESIS, checkpoint_text, row_hash
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import create_key, read_key

ROWS_PER_CHECKPOINT = 256

Facts = dict[str, JsonValue]


class Ledger:
    def __init__(self, database: Database, folder: str) -> None:
        path = os.path.join(folder, "ledger.key")
        if not os.path.exists(path):
            create_key(path)
        self._database = database
        key = read_key(path)
        self._key, self._digest_key = Ed25519PrivateKey.from_private_bytes(key[:32]), key[32:]
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self._unsigned = False

    def digest(self, text: str) -> str:
        """Stands for content in a row that belongs to no session."""
        return hmac.digest(self._digest_key, text.encode(), "sha256").hex()[:32]

    def append(self, session: str | None, kind: str, facts: Facts, sealed: bytes | None = None) -> None:
        with self._database.transaction():
            seq, previous = self.next_row()
            self._insert(previous, (seq, clock.timestamp(), session, kind), facts, sealed)
            self._unsigned = True
            if (seq + 1) % ROWS_PER_CHECKPOINT == 0:
                self.checkpoint()

    def checkpoint(self) -> None:
        """Sign the chain so far, if this kernel has added to it since it last did."""
        if not self._unsigned:
            return
        with self._database.transaction():
            (seq, previous), time = self.next_row(), clock.timestamp()
            signature = self._key.sign(checkpoint_text(seq, time, previous)).hex()
            self._insert(previous, (seq, time, None, "checkpoint"), {"signature": signature}, None)
        self._unsigned = False

    def sign(self) -> None:
        """End the chain with a checkpoint, whichever kernel wrote its last row."""
        self._unsigned = self._database.one("SELECT kind FROM ledger ORDER BY seq DESC LIMIT 1") != ("checkpoint",)
        self.checkpoint()

    def next_row(self) -> tuple[int, str]:
        last = self._database.one("SELECT seq, hash FROM ledger ORDER BY seq DESC LIMIT 1")
        return (1, GENESIS) if last is None else (last[0] + 1, last[1])

    def _insert(self, previous: str, row: tuple[int, str, str | None, str], facts: Facts, sealed: bytes | None) -> None:
        hash = row_hash(previous, *row, facts, None if sealed is None else hashlib.sha256(sealed).hexdigest())
        self._database.execute("INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?)", *row, json.dumps(facts), sealed, hash)
