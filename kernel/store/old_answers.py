"""Replaces each answer of the last release with what its prompt was about."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.events import Standing
from lockgate.capabilities.stored.old_answers import old_covers
from lockgate.capabilities.stored.standing import StandingAnswers
from lockgate.kernel.errors import Failure
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import Vault


def narrow_old_answers(database: Database, blobs: BlobStore, vault_of: Callable[[str], Vault | None]) -> None:
    for old in blobs.list("old-standing"):
        answer, id = Standing.model_validate_json(old.head), old.name
        with database.transaction():
            if blobs.remove("old-standing", id):
                for number, cover in enumerate(old_covers(answer.destination, *_asked_about(database, vault_of, id))):
                    new = answer.model_copy(update=dict(cover) | {"id": f"{id}-{number}" if number else id})
                    StandingAnswers(blobs).add(new, old.seconds)


def _asked_about(database: Database, vault_of: Callable[[str], Vault | None], id: str) -> tuple[str | None, list[str]]:
    """The tool of the call that an answer was given for, and the files that it was then let write."""
    query = "SELECT session, seq FROM ledger WHERE kind = 'standing' AND json_extract(facts, '$.id') = ?"
    made = database.one(query, id)
    if made is None:
        return None, []
    session, seq = made
    calls = database.all(
        """
        SELECT json_extract(facts, '$.tool'), sealed FROM ledger
        WHERE session = ? AND kind = 'decision' AND json_extract(facts, '$.digest') = (
            SELECT json_extract(facts, '$.digest') FROM ledger
            WHERE session = ? AND kind = 'answer' AND seq < ? ORDER BY seq DESC LIMIT 1
        )
        """,
        session,
        session,
        seq,
    )
    details: list[Any] = []
    with contextlib.suppress(Failure):  # One damaged session must not keep the state folder shut.
        vault = vault_of(session)
        details = [json.loads(vault.open("detail", sealed)) for _, sealed in calls if vault and sealed]
    handles = [handle for detail in details for handle in detail.get("handles", ())]
    return calls[0][0] if calls else None, [one["path"] for one in handles if one["kind"] == "file" and one["write"]]
