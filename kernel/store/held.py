"""Calls that wait for the person. They survive a restart, and each can be claimed only once."""

from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Ask
from lockgate.capabilities.labels import Label
from lockgate.capabilities.values import Value
from lockgate.kernel.errors import Misuse
from lockgate.kernel.store.database import Database
from lockgate.kernel.store.keys import Vault
from lockgate.kernel.store.old_answers import NO_UNDO, old_covers


class Held(Value):
    ask: Ask
    digest: str
    label: Label
    """The label that a standing answer would cover."""
    about: tuple[str, ...] = ()
    """Only in a call that was held before prompts had `covers`: the destinations that made it ask."""


class HeldCalls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, vault: Vault, held: Held, *, waiting: bool) -> None:
        sealed = vault.seal("held", held.model_dump_json().encode())
        columns = (held.ask.id, held.ask.session, held.digest, "waiting" if waiting else "held", sealed)
        self._database.execute("INSERT OR REPLACE INTO held VALUES (?, ?, ?, ?, NULL, ?)", *columns)

    def id_of(self, session: str, digest: str) -> str | None:
        """The same call is held only once, or approving both would do it twice."""
        found = self._database.one("SELECT id FROM held WHERE session = ? AND digest = ?", session, digest)
        return None if found is None else str(found[0])

    def get(self, vault: Vault, id: str) -> Held | None:
        found = self._database.one("SELECT sealed FROM held WHERE id = ?", id)
        held = None if found is None else Held.model_validate_json(vault.open("held", found[0]))
        return _with_covers(held) if held and held.about else held

    def all(self) -> list[tuple[str, str]]:
        """Each id, with its session."""
        return self._database.all("SELECT id, session FROM held ORDER BY rowid")

    def find(self, name: str) -> tuple[str, str]:
        name = name.strip().lower()
        found = self._database.all("SELECT id, session FROM held WHERE id >= ? AND id < ? LIMIT 2", name, name + "~")
        if len(found) != 1 or not name:
            problem = "more than one held call starts with" if found else "no call is held under"
            raise Misuse(f"{problem} {name!r}; `lockgate approvals` lists them")
        return found[0][0], found[0][1]

    def claim(self, id: str) -> bool:
        return self._database.execute("DELETE FROM held WHERE id = ?", id).rowcount == 1

    def drop(self, session: str, digest: str) -> None:
        self._database.execute("DELETE FROM held WHERE session = ? AND digest = ?", session, digest)

    def any_waiting(self, session: str) -> bool:
        return (
            self._database.one("SELECT 1 FROM held WHERE session = ? AND status = 'waiting' LIMIT 1", session)
            is not None
        )

    def stop_waiting(self, session: str, id: str | None = None) -> None:
        query = "UPDATE held SET status = 'held', answer = NULL WHERE session = ? AND id = coalesce(?, id)"
        self._database.execute(query, session, id)

    def pass_on(self, answer: Answer) -> bool:
        """Leave an answer for the run that is waiting on the call, if one is."""
        query = "UPDATE held SET answer = ? WHERE id = ? AND status = 'waiting' AND answer IS NULL"
        return self._database.execute(query, answer.model_dump_json(), answer.id).rowcount == 1

    def passed_on(self, id: str) -> Answer | None:
        found = self._database.one("SELECT answer FROM held WHERE id = ? AND answer IS NOT NULL", id)
        return None if found is None else Answer.model_validate_json(found[0])


def _with_covers(held: Held) -> Held:
    ask = held.ask
    covers = tuple(cover for key in held.about for cover in old_covers(key, ask.tool, ask.destinations))
    no_undo = tuple(key.removeprefix("store:") for key in held.about if key.endswith(NO_UNDO))
    ask = ask.model_copy(update={"covers": covers, "destinations": ask.destinations + no_undo})
    return held.model_copy(update={"ask": ask, "about": ()})
