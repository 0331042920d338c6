"""Narrows the answers of format 1, which named only a destination, to what their prompts were about.

The ledger says which tool was asked about, and the session's content which file. Where they no longer do, an answer
keeps the plainest use of its destination, and one for a folder covers nothing.
"""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from lockgate.capabilities.events import Cover, Standing
from lockgate.capabilities.scopes import beneath
from lockgate.kernel.errors import Failure
from lockgate.kernel.gate.covers import FILE_TOOLS, MAIL_TOOLS, same_effect
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import Vault

NO_UNDO = " with no undo"
_PLAINEST = {"host": "fetch", "person": MAIL_TOOLS[0], "service": "web_search"}


def old_covers(destination: str, tool: str | None, paths: Sequence[str]) -> list[Cover]:
    """`paths` are the files that the call would write."""
    kind, _, name = destination.partition(":")
    tool = tool or _PLAINEST.get(kind)
    if tool is None:
        return [Cover(destination=destination, effect="write")]
    cover = Cover(destination=destination, effect="send", tools=same_effect(tool))
    if kind == "person" and tool in FILE_TOOLS and (written := [path for path in paths if path.startswith("/")]):
        return [cover.model_copy(update={"only": written[0]})]
    if kind != "store":
        fetches = tool == "web_search" or (kind == "host" and tool != "shell")
        return [cover.model_copy(update={"effect": "fetch"}) if fetches else cover]
    cover = cover.model_copy(update={"effect": "write"})
    if not name.startswith("/"):
        return [cover]
    if tool == "shell" or "__" in tool:
        return [cover.model_copy(update={"only": name.removesuffix(NO_UNDO), "folder": True})]
    files = [cover.model_copy(update={"only": path}) for path in dict.fromkeys(paths) if beneath(path, name)]
    return files or [cover.model_copy(update={"tools": ()})]


def narrow_old_answers(database: Database, vault_of: Callable[[str], Vault | None]) -> None:
    old = "SELECT id, answer, deadline FROM standing WHERE format = 1"
    if database.one(old + " LIMIT 1") is None:
        return
    with database.transaction():
        for id, stored, deadline in database.all(old):
            answer = Standing.model_validate_json(stored)
            database.execute("DELETE FROM standing WHERE id = ?", id)
            for number, cover in enumerate(old_covers(answer.destination, *_asked_about(database, vault_of, id))):
                new = answer.model_copy(update=dict(cover) | {"id": f"{id}-{number}" if number else id})
                columns = (new.id, new.destination, new.model_dump_json(), deadline)
                database.execute("INSERT INTO standing VALUES (?, ?, ?, ?, 2)", *columns)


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
