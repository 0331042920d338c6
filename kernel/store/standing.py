"""Answers that outlast their call. These are format 2, and `old_answers` brings format 1 up to it."""

from lockgate.capabilities.events import Standing
from lockgate.kernel.clock import Deadline
from lockgate.kernel.store.database import Database


class StandingAnswers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, answer: Standing, deadline: Deadline | None) -> None:
        columns = (
            answer.id,
            answer.destination,
            answer.model_dump_json(),
            deadline and deadline.model_dump_json(),
        )
        self._database.execute("INSERT INTO standing VALUES (?, ?, ?, ?, 2)", *columns)

    def remove(self, id: str) -> bool:
        return self._database.execute("DELETE FROM standing WHERE id = ?", id).rowcount == 1

    def all(self) -> list[Standing]:
        return _live(self._database.all("SELECT answer, deadline FROM standing ORDER BY rowid"))

    def in_force(self, session: str, destinations: list[str]) -> tuple[Standing, ...]:
        query = "SELECT answer, deadline FROM standing WHERE destination = ?"
        answers = (one for key in destinations for one in _live(self._database.all(query, key)))
        return tuple(answer for answer in answers if answer.session in (None, session))


def _live(rows: list[tuple[str, str | None]]) -> list[Standing]:
    live = (answer for answer, end in rows if end is None or Deadline.model_validate_json(end).left() > 0)
    return [Standing.model_validate_json(answer) for answer in live]
