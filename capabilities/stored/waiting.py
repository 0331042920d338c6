"""Calls that wait for the person. They survive a restart, and each can be claimed only once.

A "held" blob has the call's digest as its head. A "waiting" blob of the same name says that a run is waiting on it,
and gives way to an "answer" blob when another front end answers.
"""

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.control import Answer


class WaitingCalls:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def id_of(self, session: str, digest: str) -> str | None:
        """The same call is held only once, or approving both would do it twice."""
        return next((one.name for one in self._blobs.list("held", session) if one.head == digest.encode()), None)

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
