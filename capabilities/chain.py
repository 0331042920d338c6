"""The ledger's hash chain, and its verification from nothing but rows and a public key.

A row holds decisions, labels and keyed digests. Whatever is content (arguments, destinations,
reasons) is encrypted beside it, and the row holds only the hash of that ciphertext.
"""

from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.row_hash import FORMAT as FORMAT
from lockgate.capabilities.row_hash import GENESIS as GENESIS
from lockgate.capabilities.row_hash import checkpoint_text as checkpoint_text
from lockgate.capabilities.row_hash import row_hash
from lockgate.capabilities.values import Value


class Row(Value):
    seq: int
    time: str
    session: str | None
    kind: str
    facts: JsonObject
    sealed: str | None
    """SHA-256 of the encrypted detail."""
    hash: str


def link(previous: str, row: Row) -> str:
    """The hash of a row that follows `previous`."""
    return row_hash(previous, row.seq, row.time, row.session, row.kind, row.facts, row.sealed)


class ChainBroken(Exception):
    """Names the first row that does not verify."""


@dataclass
class Verifier:
    key: Ed25519PublicKey
    rows: int = 0
    signed: int = 0
    """The last row that a checkpoint covers."""
    head: str = GENESIS

    def add(self, row: Row) -> None:
        if row.seq != self.rows + 1:
            raise ChainBroken(f"row {self.rows + 1} was removed or reordered: row {row.seq} stands in its place")
        if row.hash != link(self.head, row):
            raise ChainBroken(f"row {row.seq} was changed")
        if row.kind == "checkpoint":
            self._check_signature(row)
            self.signed = row.seq
        self.rows, self.head = row.seq, row.hash

    def _check_signature(self, row: Row) -> None:
        try:
            if set(row.facts) != {"signature"} or row.session or row.sealed:
                raise InvalidSignature
            signature = bytes.fromhex(str(row.facts["signature"]))
            self.key.verify(signature, checkpoint_text(row.seq, row.time, self.head))
        except (ValueError, InvalidSignature):
            raise ChainBroken(
                f"rows {self.signed + 1} to {row.seq} were rewritten, or signed with another key"
            ) from None
