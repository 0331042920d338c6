"""What came of a session's held calls, and each undo of its work, kept until its agent has been told."""

from typing import Literal

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.labels import Label
from lockgate.capabilities.values import Value

UNDO_PREFIX = "undo-"
"""Starts the id of an undo. Any other id is a call's."""


class Settled(Value):
    version: Literal[1] = 1
    text: str
    """For the agent."""
    readings: tuple[tuple[str, Label, str, bool, str], ...] = ()
    """The fields of each `Reading` in the result, so that the answer may quote its links."""


class SettledCalls:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def keep(self, session: str, id: str, settled: Settled) -> None:
        self._blobs.put("settled", session, id, body=settled.model_dump_json().encode(), replace=True)

    def ids(self, session: str) -> list[str]:
        return [one.name for one in self._blobs.list("settled", session, heads=False)]

    def get(self, id: str) -> Settled | None:
        body = self._blobs.body("settled", id)
        return None if body is None else Settled.model_validate_json(body)

    def remove(self, id: str) -> None:
        self._blobs.remove("settled", id)
