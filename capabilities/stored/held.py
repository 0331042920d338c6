"""What a held call says, for the gate and the reader."""

from datetime import UTC, datetime
from typing import Literal

from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Ask
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.labels import Label
from lockgate.capabilities.stored.old_answers import NO_UNDO, old_covers
from lockgate.capabilities.stored.waiting import WaitingCalls
from lockgate.capabilities.values import Value


def has_expired(ask: Ask) -> bool:
    return ask.expires is not None and datetime.fromisoformat(ask.expires) <= datetime.now(UTC)


class Held(Value):
    version: Literal[1, 2] = 1
    """In version 1 the prompt has an id apart from its call's, names no task or job, and never expires."""
    ask: Ask
    digest: str
    label: Label
    """The label that a standing answer would cover."""
    began: bool = False
    """It was held under way, so approving it makes a new call."""
    about: tuple[str, ...] = ()
    """Only in a call that was held before prompts had `covers`: the destinations that made it ask."""

    def check_choice(self, answer: Answer) -> None:
        if answer.choice not in self.ask.choices:
            raise Misuse(f"the call {self.ask.id} takes one of these answers: {', '.join(self.ask.choices)}")


class HeldCalls(WaitingCalls):
    def add(self, held: Held, *, waiting: bool) -> None:
        id, session = held.ask.id, held.ask.session
        self._blobs.put("held", session, id, held.digest.encode(), held.model_dump_json().encode(), replace=True)
        if waiting and self.passed_on(id) is None:
            self._blobs.put("waiting", session, id)

    def of(self, session: str) -> list[str]:
        return [one.name for one in self._blobs.list("held", session, heads=False)]

    def wait_on_all(self, session: str) -> list[str]:
        """Returns those of the session's that nothing else was waiting on."""
        return [id for id in self.of(session) if self._blobs.put("waiting", session, id) is not None]

    def unmark(self, id: str) -> None:
        """No answer is left for it after this. One that has been stays."""
        self._blobs.remove("waiting", id)

    def answered(self, session: str) -> list[str]:
        """The calls for which an answer has been left."""
        return [one.name for one in self._blobs.list("answer", session, heads=False)]

    def get(self, id: str) -> Held | None:
        body = self._blobs.body("held", id)
        held = None if body is None else Held.model_validate_json(body)
        return _with_covers(held) if held and held.about else held


def _with_covers(held: Held) -> Held:
    ask = held.ask
    covers = tuple(cover for key in held.about for cover in old_covers(key, ask.tool, ask.destinations))
    no_undo = tuple(key.removeprefix("store:") for key in held.about if key.endswith(NO_UNDO))
    ask = ask.model_copy(update={"covers": covers, "destinations": ask.destinations + no_undo})
    return held.model_copy(update={"ask": ask, "about": ()})
