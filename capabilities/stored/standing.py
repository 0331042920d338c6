"""Answers that outlast their call. Those of the last release are "old-standing" blobs, which cover nothing as such."""

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.events import Standing


class StandingAnswers:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def add(self, answer: Standing, seconds: float | None) -> None:
        self._blobs.put("standing", answer.session, answer.id, answer.model_dump_json().encode(), seconds=seconds)

    def remove(self, id: str) -> bool:
        return self._blobs.remove("standing", id)

    def all(self) -> list[Standing]:
        return [Standing.model_validate_json(one.head) for one in self._blobs.list("standing")]

    def in_force(self, session: str, destinations: list[str]) -> tuple[Standing, ...]:
        answers = [answer for answer in self.all() if answer.session in (None, session)] if destinations else []
        return tuple(answer for key in destinations for answer in answers if answer.destination == key)
