"""A session's history, kept in step with the kernel's copy.

An entry is stored before it is used, and none is ever changed, so a run can be killed at any point.
"""

from collections.abc import Iterable
from typing import Self

from pydantic import ValidationError

from lockgate.capabilities.values import first_fault
from lockgate.workers.agent.entries import Call, Entry, Outcomes, Stored, Summary, Task, Turn
from lockgate.workers.agent.failures import Failure
from lockgate.workers.blobs import RemoteBlobs
from lockgate.workers.channel import Channel

RESTART = b"1"
"""The head of an entry that stands for all before it, as a summary does."""


class Transcript:
    def __init__(self, channel: Channel, entries: Iterable[Entry]) -> None:
        self._channel = channel
        self.entries = tuple(entries)
        self.call_ids = {call.id for entry in self.entries if isinstance(entry, Turn) for call in entry.calls}

    @classmethod
    def recall(cls, channel: Channel) -> Self:
        blobs = RemoteBlobs(channel)
        stored = blobs.list("transcript")
        start = max((place for place, blob in enumerate(stored) if blob.head == RESTART), default=0)
        lines = [blobs.body("transcript", blob.name) for blob in stored[start:]]
        try:
            return cls(channel, [Stored.model_validate_json(line).entry for line in lines if line])
        except ValidationError as error:
            raise Failure(
                f"this session's transcript is damaged or from a newer Lockgate ({first_fault(error)})"
            ) from None

    def append(self, entry: Entry) -> None:
        self._remember(entry, restart=False)
        self.entries += (entry,)
        self.call_ids.update(call.id for call in (entry.calls if isinstance(entry, Turn) else ()))

    def restart(self, summary: Summary) -> None:
        self._remember(summary, restart=True)
        self.entries = (summary,)

    def task(self) -> Task:
        """What the person asked last."""
        for entry in reversed(self.entries):
            if isinstance(entry, Task | Summary):
                return entry if isinstance(entry, Task) else entry.task
        raise Failure("there is no task, and nothing to carry on with")

    def unanswered(self) -> list[Call]:
        """The last turn's calls that have no result."""
        answered: set[str] = set()
        for entry in reversed(self.entries):
            if isinstance(entry, Turn):
                return [call for call in entry.calls if call.id not in answered]
            if isinstance(entry, Outcomes):
                answered.update(result.call for result in entry.results)
        return []

    def _remember(self, entry: Entry, *, restart: bool) -> None:
        line = Stored(version=1, entry=entry).model_dump_json().encode()
        RemoteBlobs(self._channel).put("transcript", None, None, RESTART if restart else b"", line)
