"""What a ledger row's hash and a checkpoint's signature cover. `chain` verifies them."""

import hashlib
import json

FORMAT = 1
GENESIS = "0" * 64


def row_hash(previous: str, seq: int, time: str, session: str | None, kind: str, facts: object, sealed: object) -> str:
    """`sealed` is the SHA-256 of the row's encrypted detail, or None."""
    fields = [FORMAT, previous, seq, time, session, kind, facts, sealed]
    return hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def checkpoint_text(seq: int, time: str, previous: str) -> bytes:
    """What the checkpoint in row `seq` signs: its own place, and through `previous` every earlier row."""
    return f"lockgate checkpoint {FORMAT} {seq} {time} {previous}".encode()
