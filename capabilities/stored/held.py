"""Calls that wait for the person. They survive a restart, and each can be claimed only once.

A "held" blob has the call's digest as its head. A "waiting" blob of the same name says that a run is waiting on it,
and gives way to an "answer" blob when another front end answers.
"""

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Ask
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.stored.old_answers import NO_UNDO, old_covers
from lockgate.capabilities.values import Value


class Held(Value):
    ask: Ask
    digest: str
    label: Label
    """The label that a standing answer would cover."""
    about: tuple[str, ...] = ()
    """Only in a call that was held before prompts had `covers`: the destinations that made it ask."""

    def check_choice(self, answer: Answer) -> None:
        if answer.choice not in self.ask.choices:
            raise Misuse(f"the call {self.ask.id} takes one of these answers: {', '.join(self.ask.choices)}")


class HeldCalls:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def add(self, held: Held, *, waiting: bool) -> None:
        id, session = held.ask.id, held.ask.session
        self.stop_waiting(id)
        self._blobs.put("held", session, id, held.digest.encode(), held.model_dump_json().encode(), replace=True)
        if waiting:
            self._blobs.put("waiting", session, id)

    def id_of(self, session: str, digest: str) -> str | None:
        """The same call is held only once, or approving both would do it twice."""
        return next((one.name for one in self._blobs.list("held", session) if one.head == digest.encode()), None)

    def get(self, id: str) -> Held | None:
        body = self._blobs.body("held", id)
        held = None if body is None else Held.model_validate_json(body)
        return _with_covers(held) if held and held.about else held

    def all(self) -> list[tuple[str, str]]:
        """Each id, with its session."""
        return [(one.name, one.session or "") for one in self._blobs.list("held", heads=False)]

    def claim(self, id: str) -> bool:
        self.stop_waiting(id)
        return self._blobs.remove("held", id)

    def drop(self, session: str, digest: str) -> None:
        if (id := self.id_of(session, digest)) is not None:
            self.claim(id)

    def stop_waiting(self, id: str) -> None:
        self._blobs.remove("waiting", id)
        self._blobs.remove("answer", id)

    def pass_on(self, answer: Answer) -> bool:
        """Leave an answer for the run that is waiting on the call, if one is."""
        waiting = self._blobs.list("waiting", name=answer.id)
        if not waiting or not self._blobs.remove("waiting", answer.id):
            return False
        return self._blobs.put("answer", waiting[0].session, answer.id, answer.model_dump_json().encode()) is not None

    def passed_on(self, id: str) -> Answer | None:
        return next((Answer.model_validate_json(one.head) for one in self._blobs.list("answer", name=id)), None)


def _with_covers(held: Held) -> Held:
    ask = held.ask
    covers = tuple(cover for key in held.about for cover in old_covers(key, ask.tool, ask.destinations))
    no_undo = tuple(key.removeprefix("store:") for key in held.about if key.endswith(NO_UNDO))
    ask = ask.model_copy(update={"covers": covers, "destinations": ask.destinations + no_undo})
    return held.model_copy(update={"ask": ask, "about": ()})
